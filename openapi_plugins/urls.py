"""Comparing and showing URLs."""

from contextlib import suppress

import httpx

from .errors import OpenAPIError


def http_url(text: str, base: httpx.URL | str = "") -> httpx.URL | None:
    """The URL, if it is one that a request can go to."""
    with suppress(httpx.InvalidURL, ValueError):
        if is_http(url := httpx.URL(base).join(text) if base else httpx.URL(text)):
            return url
    return None


def parse_http_url(text: str, what: str) -> httpx.URL:
    if not (url := http_url(str(text).strip())):
        raise OpenAPIError(f"{what} must begin with http:// or https:// and name a host.")
    return url


def is_http(url: httpx.URL) -> bool:
    return url.scheme in ("http", "https") and bool(url.raw_host) and 0 <= (url.port or 0) < 2**16


def origin(url: httpx.URL) -> tuple[str, bytes]:
    return url.scheme, url.netloc


def without_secrets(url: httpx.URL) -> str:
    """The user and the query are where a URL keeps them."""
    return f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode().partition('?')[0]}"
