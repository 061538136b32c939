"""Fetching a file of a document."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

import httpx

from agent_pipeline.kit.http import ConnectionPool

from ..document.limits import MOST_BYTES, too_large
from ..errors import OpenAPIError
from ..urls import without_secrets
from .clients import add_defaults, adds_credentials
from .reading import read_at_most
from .redirects import MOST_REDIRECTS, is_same_server, redirect_target
from .secrets import Secrets

_HEADERS = {"Accept": "application/json, application/yaml, */*;q=0.5"}


async def download(
    pool: ConnectionPool, timeout: float | None, url: httpx.URL, allows: Callable[[httpx.URL], bool]
) -> tuple[httpx.URL, bytes]:
    """The URL that answered, and its content. `allows` is asked about each redirect."""
    name, secrets = without_secrets(url), Secrets()
    for value in [*url.params.values(), url.password]:
        secrets.add(value)
    try:
        async with asyncio.timeout(timeout):
            with secrets.out_of_logs():
                return await _follow(pool, url, allows, name)
    except TimeoutError:
        raise OpenAPIError(f"Cannot fetch {name}: it took over {timeout} s (see timeout=).") from None
    except httpx.HTTPError as error:
        raise OpenAPIError(f"Cannot fetch {name}: {secrets.masked(str(error)) or type(error).__name__}") from None


async def _follow(
    pool: ConnectionPool, url: httpx.URL, allows: Callable[[httpx.URL], bool], name: str
) -> tuple[httpx.URL, bytes]:
    for _ in range(MOST_REDIRECTS):
        add_defaults(request := httpx.Request("GET", url, headers=_HEADERS), pool.client)
        async with pool.stream(request) as response:
            if not (target := redirect_target(response, url)):
                return url, await _content(response, name)
        if not allows(target) or (adds_credentials(pool.client) and not is_same_server(url, target)):
            raise OpenAPIError(f"{name} redirects to another origin, {without_secrets(target)}, which is not followed.")
        url = target
    raise OpenAPIError(f"Cannot fetch {name}: it redirects more than {MOST_REDIRECTS} times.")


async def _content(response: httpx.Response, name: str) -> bytes:
    if not response.is_success:
        hint = (
            " Download it first, or give an http_client= that has the credentials."
            if response.status_code in (401, 403)
            else ""
        )
        raise OpenAPIError(f"Cannot fetch {name}: the answer is {response.status_code} {response.reason_phrase}.{hint}")
    declared = response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > MOST_BYTES:
        raise too_large(name)
    content, is_whole = await read_at_most(response, MOST_BYTES)
    if not is_whole:
        raise too_large(name)
    return content
