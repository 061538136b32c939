"""How the command proves to an MCP server who is calling."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import click

_OWN_CLIENT = "set MCP_ISSUER and MCP_CLIENT_ID"
# The advice of `MCPTools` and of the SDK names their keywords. Here it names a variable, or goes if there is none.
_IN_VARIABLES = {
    r"pass it as ServerSettings\(client=\.\.\.\)": _OWN_CLIENT,
    r"pass token= instead": "set MCP_TOKEN instead",
    r"Check token=, headers= or auth=": "Set MCP_TOKEN to a valid token, or log in as a user who has access",
    r"resource= in ServerSettings or ClientCredentialsAuth|^resource=": "MCP_RESOURCE",
    r"(set|use) ServerSettings\([^)]*allow_fixed_redirect_uri=True\)": f"register a client and {_OWN_CLIENT}",
    r"\. To use your client's issuer anyway, set ServerSettings\(issuer=\.\.\.\)": ". Check MCP_ISSUER",
    r", or set allow_insecure_http=True in [\w, ]+| \(connect_timeout=\)": "",
}


def in_variables(message: str) -> str:
    for keywords, variables in _IN_VARIABLES.items():
        message = re.sub(keywords, variables, message)
    return message


def login_for(url: str, data_folder: Path) -> dict[str, Any]:
    """Keywords for `MCPTools.http`. A browser opens only if the server asks for a login."""
    from mcp.client.oauth import BrowserAuth, ClientCredentialsAuth, FileOAuthStore, RegisteredClient, ServerSettings

    token, issuer, client_id, secret, scopes, resource, redirect_uri = (
        os.environ.get(f"MCP_{name}", "").strip() or None
        for name in ("TOKEN", "ISSUER", "CLIENT_ID", "CLIENT_SECRET", "SCOPES", "RESOURCE", "REDIRECT_URI")
    )
    if token or "@" in url.split("/")[2]:
        return {"token": token}
    scope_list = scopes.replace(",", " ").split() if scopes else None
    client = None
    if issuer and client_id:
        if secret and not redirect_uri:
            auth = ClientCredentialsAuth(
                url,
                issuer=issuer,
                client_id=client_id,
                client_secret=secret,
                scopes=scope_list or [],
                resource=resource,
            )
            return {"auth": auth}
        client = RegisteredClient(issuer=issuer, client_id=client_id, client_secret=secret)
    elif issuer or client_id or secret:
        raise click.UsageError("Set both MCP_CLIENT_ID and MCP_ISSUER, the authorization server that knows that id.")
    settings = ServerSettings(
        client=client,
        scopes=scope_list,
        resource=resource,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=bool(client),
    )
    store = FileOAuthStore(data_folder / "oauth", encryption_key=None)
    return {"auth": BrowserAuth("agent-pipeline", store=store, server_settings={url: settings})}
