"""What differs when the caller gives an `http_client`."""

from __future__ import annotations

import httpx

_DEFAULT_HEADERS = {"user-agent": "agent-pipeline", "accept": "*/*", "accept-encoding": "gzip"}
_USUAL_HEADERS = {*_DEFAULT_HEADERS, "accept-language", "connection"}


def add_defaults(request: httpx.Request, client: httpx.AsyncClient | None) -> None:
    if not client:
        for name, value in _DEFAULT_HEADERS.items():
            request.headers.setdefault(name, value)
    elif client.timeout == httpx.Timeout(5):  # httpx's default, which would cut our own time-out short.
        request.extensions["timeout"] = httpx.Timeout(None).as_dict()


def adds_credentials(client: httpx.AsyncClient | None) -> bool:
    """Whether the client may put a secret of its own into any request that it sends."""
    return bool(client and (client.auth or client.event_hooks["request"] or {*client.headers} - _USUAL_HEADERS))
