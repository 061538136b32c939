"""Where a redirect may be followed."""

from __future__ import annotations

import httpx

from ..urls import http_url, origin

MOST_REDIRECTS = 10
_USUAL_HEADERS = {"accept", "accept-encoding", "accept-language", "connection", "user-agent"}


def redirect_target(response: httpx.Response, url: httpx.URL) -> httpx.URL | None:
    return http_url(response.headers["location"], url) if response.has_redirect_location else None


def is_same_server(url: httpx.URL, target: httpx.URL) -> bool:
    is_upgrade = (url.scheme, target.scheme, url.port, target.port) == ("http", "https", None, None)
    return origin(url) == origin(target) or (is_upgrade and url.raw_host == target.raw_host)


def adds_credentials(client: httpx.AsyncClient | None) -> bool:
    """Whether the caller's client may put a secret of its own into any request that it sends."""
    return bool(client and (client.auth or client.event_hooks["request"] or {*client.headers} - _USUAL_HEADERS))
