"""Fetching a file of a document."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

import httpx

from agent_pipeline import ToolError
from agent_pipeline.kit.http import ConnectionPool, read_body

from ..document.limits import MOST_DOCUMENT_BYTES, too_large
from ..errors import OpenAPIError
from ..request.draft import Draft
from ..urls import without_secrets
from .clients import add_defaults, adds_credentials
from .logins import Logins
from .redirects import MOST_REDIRECTS, is_same_server, redirect_target
from .secrets import CallSecrets
from .sending import Sender

_HEADERS = {"Accept": "application/json, application/yaml, */*;q=0.5"}
_HOW_TO_SIGN_IN = (
    " Download it first, or give an http_client= that has the credentials. A plugin also tries its auth= and "
    "credentials=, unless its server_url is on another origin."
)


class _WantsLogin(OpenAPIError):
    """Credentials may help. That includes a 404, behind which some servers hide what is private."""


async def download(
    pool: ConnectionPool,
    timeout: float | None,
    logins: Logins | None,
    url: httpx.URL,
    allows: Callable[[httpx.URL], bool],
) -> tuple[httpx.URL, bytes]:
    """The URL that answered, and its content. `allows` is asked about each redirect."""
    name, secrets = without_secrets(url), CallSecrets()
    for value in [*url.params.values(), url.password]:
        secrets.add(value)

    async def fetch() -> tuple[httpx.URL, bytes]:
        """Without credentials first, so that a server of public documents never sees any."""
        refusal = None
        try:
            found = await _follow(pool, url, allows, None)
            if not _is_web_page(found[1]):
                return found
        except _WantsLogin as error:
            refusal = OpenAPIError(str(error))
        for sender in await logins.senders(url, pool, secrets) if logins else ():
            with suppress(_WantsLogin):
                if not _is_web_page((signed := await _follow(pool, url, allows, sender))[1]):
                    return signed
        if refusal:
            raise refusal
        return found

    try:
        async with asyncio.timeout(timeout):
            with secrets.out_of_logs():
                return await fetch()
    except TimeoutError:
        raise OpenAPIError(f"Cannot fetch {name}: it took over {timeout} s (see timeout=).") from None
    except (httpx.HTTPError, ToolError) as error:
        raise OpenAPIError(f"Cannot fetch {name}: {secrets.masked(str(error)) or type(error).__name__}") from None


def _is_web_page(content: bytes) -> bool:
    return bool(re.match(rb"\s*<[!h]", content, re.IGNORECASE))


async def _follow(
    pool: ConnectionPool, url: httpx.URL, allows: Callable[[httpx.URL], bool], sender: Sender | None
) -> tuple[httpx.URL, bytes]:
    name = without_secrets(url)
    for _ in range(MOST_REDIRECTS):
        draft = Draft.of("GET", url)
        draft.headers |= _HEADERS
        request = await sender.signed(draft) if sender else draft.request()
        add_defaults(request, pool.client)
        async with pool.stream(request) as response:
            if not (target := redirect_target(response, url)):
                return url, await _content(response, name)
        is_home = is_same_server(url, target)
        carries_secret = adds_credentials(pool.client) or (sender and sender.secrets.are_in(str(target)))
        if not allows(target) or (carries_secret and not is_home):
            raise _WantsLogin(f"{name} redirects to another origin, {without_secrets(target)}, which is not followed.")
        url, sender = target, sender if is_home else None
    raise OpenAPIError(f"Cannot fetch {name}: it redirects more than {MOST_REDIRECTS} times.")


async def _content(response: httpx.Response, name: str) -> bytes:
    if not response.is_success:
        status = response.status_code
        message = f"Cannot fetch {name}: the answer is {status} {response.reason_phrase}."
        kind = _WantsLogin if status in (401, 403, 404) else OpenAPIError
        raise kind(message + _HOW_TO_SIGN_IN if status in (401, 403) else message)
    declared = response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > MOST_DOCUMENT_BYTES:
        raise too_large(name)
    content, is_whole = await read_body(response, MOST_DOCUMENT_BYTES)
    if not is_whole:
        raise too_large(name)
    return content
