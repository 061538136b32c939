"""The ways to reach an MCP server."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from typing import Any, cast

import httpx
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.oauth import OAuthApp, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INTERNAL_ERROR

from agent_pipeline.kit.http import iter_body

from ..remote.credentials import Credentials, public_address

_LARGEST_MESSAGE = 64 * 1024 * 1024  # The SDK's 1 MB for an event is less than a screenshot.


class Delivery:
    """What became of a request over HTTP. The SDK's errors leave out the `status` with which it was refused."""

    status = 0


# The SDK sends each request in the context of its caller, so the hooks below find the caller's delivery.
current_delivery: ContextVar[Delivery | None] = ContextVar("mcp_delivery", default=None)


class PostRefusedError(OAuthError):
    """It is an `OAuthError` because, on the older transport, the SDK hangs after any other kind of error."""


class StdioTransport:
    is_per_user = False

    def __init__(self, parameters: StdioServerParameters) -> None:
        self.name = parameters.command
        self.credentials = Credentials()
        self._parameters = parameters

    def open(self, user: str | None, *, sse: bool) -> AbstractAsyncContextManager[Any]:
        # The server's log goes to the process's own stderr: a notebook's sys.stderr cannot be inherited.
        return stdio_client(self._parameters, errlog=None)  # type: ignore[arg-type]


class HTTPTransport:
    """Streamable HTTP, or the HTTP+SSE of protocol 2024-11-05."""

    def __init__(self, url: str, credentials: Credentials, auth: httpx2.Auth | OAuthApp | None = None) -> None:
        self.name = public_address(url)
        self.credentials = credentials
        self.is_per_user = isinstance(auth, OAuthApp)
        self._url = url
        self._auth = auth

    @asynccontextmanager
    async def open(self, user: str | None, *, sse: bool) -> AsyncIterator[Any]:
        http = httpx2.AsyncClient(
            auth=self._auth.auth(self._url, user_id=user or "") if isinstance(self._auth, OAuthApp) else self._auth,
            headers={"accept-encoding": "gzip, deflate"},
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"request": [self._sign], "response": [_note_status, _read_up_to_limit]},
        )
        if sse:
            http.event_hooks["response"].append(self._fail_refused_post)
            async with sse_client(
                self._url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_LARGEST_MESSAGE
            ) as streams:
                yield streams
            return
        async with (
            http,
            streamable_http_client(
                self._url, http_client=http, max_sse_event_size=_LARGEST_MESSAGE, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _sign(self, request: httpx2.Request) -> None:
        if self._auth:
            self.credentials.mask(request.headers.get("authorization", "").rpartition(" ")[2])
        request.headers.update(await self.credentials.headers())

    async def _fail_refused_post(self, response: httpx2.Response) -> None:
        is_left_to_auth = self._auth and response.status_code in (401, 403) and "www-authenticate" in response.headers
        if response.request.method == "POST" and response.is_error and not is_left_to_auth:
            raise PostRefusedError(response.reason_phrase)


async def _note_status(response: httpx2.Response) -> None:
    is_refused_login = response.status_code in (401, 403)  # The older transport begins with a GET.
    if (delivery := current_delivery.get()) and (response.request.method == "POST" or is_refused_login):
        delivery.status = response.status_code if response.is_error else 0


async def _read_up_to_limit(response: httpx2.Response) -> None:
    """The SDK limits each event of a stream, but would read any other body whole. So it is handed one that was read."""
    if response.is_success and response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        return
    sent = httpx2.Response(response.status_code, headers=response.headers, stream=response.stream)
    try:
        body = b"".join([piece async for piece in iter_body(cast(httpx.Response, sent), _LARGEST_MESSAGE)])
    except httpx.DecodingError as error:
        # As a JSON-RPC error, which fails this one request and keeps the connection.
        problem = {"code": INTERNAL_ERROR, "message": f"Its answer was not read, so the outcome is unknown: {error}."}
        body = json.dumps({"jsonrpc": "2.0", "id": None, "error": problem}).encode()
        response.headers["content-type"] = "application/json"
    finally:
        await sent.aclose()
    response.headers.pop("content-encoding", None)
    response.stream = httpx2.ByteStream(body)
