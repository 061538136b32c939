"""Signing in for a document with a plugin's credentials, before the document can say how they are sent."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx

from agent_pipeline import ToolContext
from agent_pipeline.kit.http import ConnectionPool

from ..callbacks import outcome
from ..document.model import Info, Operation, SecurityScheme
from ..document.reader import TOKEN
from ..options import OpenAPIOptions
from ..urls import http_url
from .credentials import CallCredentials
from .oauth import ClientCredentials, Tokens
from .redirects import is_same_server
from .secrets import CallSecrets
from .sending import Sender


class Logins:
    """Only the API's own origin gets credentials: that of `server_url`, or without one that of the document."""

    def __init__(self, options: OpenAPIOptions, source: object) -> None:
        self._options = options
        home = options.get("server_url") or source
        self._home = http_url(str(home).strip()) if isinstance(home, str | httpx.URL) else None

    async def senders(self, url: httpx.URL, pool: ConnectionPool, secrets: CallSecrets) -> list[Sender]:
        """One for each way to try."""
        if not (self._home and is_same_server(self._home, url)):
            return []
        context, auth = ToolContext(), self._options.get("auth")
        values: dict[str, Any] = {}
        for name, credential in (self._options.get("credentials") or {}).items():
            with suppress(Exception):  # A function that needs a run's user or deps has no secret now.
                values[name] = await outcome(credential, context)
        ways: list[list[dict[str, SecurityScheme]]] = [[]] if auth else []
        ways += [[{name: scheme}] for name, value in values.items() for scheme in _usual_schemes(name, value)]
        senders = []
        for security in ways:
            operation = Operation(id="document", method="GET", path=url.path, security=security)
            credentials = CallCredentials(operation, Tokens(pool), secrets)
            await credentials.choose(values, context, url)
            metadata = {"info": Info(), "operation": operation, "security": security, "context": context}
            senders.append(
                Sender(
                    pool=pool, credentials=credentials, secrets=secrets, auth=auth, metadata=metadata, idempotent=True
                )
            )
        return senders


def _usual_schemes(name: str, value: Any) -> Iterator[SecurityScheme]:
    if isinstance(value, ClientCredentials) and value.token_url:
        yield SecurityScheme(name=name, type="oauth2")
    if isinstance(value, tuple) or (isinstance(value, str) and ":" in value):
        yield SecurityScheme(name=name, type="http", scheme="basic")
    if isinstance(value, str) and value:
        yield SecurityScheme(name=name, type="apiKey" if " " in value.strip() else "http")
        for header in dict.fromkeys(("X-API-Key", name)):
            if TOKEN.fullmatch(header):
                yield SecurityScheme(name=name, type="apiKey", parameter=header)
