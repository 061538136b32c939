"""Where a redirect may be followed."""

from __future__ import annotations

import httpx

from ..urls import http_url, origin

MOST_REDIRECTS = 10


def redirect_target(response: httpx.Response, url: httpx.URL) -> httpx.URL | None:
    return http_url(response.headers["location"], url) if response.has_redirect_location else None


def is_same_server(url: httpx.URL, target: httpx.URL) -> bool:
    is_upgrade = (url.scheme, target.scheme, url.port, target.port) == ("http", "https", None, None)
    return origin(url) == origin(target) or (is_upgrade and url.raw_host == target.raw_host)
