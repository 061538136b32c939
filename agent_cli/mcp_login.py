"""How the command proves to an MCP server who is calling."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click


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
