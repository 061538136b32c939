"""The two ways to reach an MCP server."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, cast

import httpx
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INTERNAL_ERROR

from agent_pipeline.kit.http import iter_body

from ..remote.credentials import Credentials, public_address

_LARGEST_MESSAGE = 64 * 1024 * 1024  # The SDK's 1 MB for an event is less than a screenshot.


class StdioTransport:
    refusal: int | None = None

    def __init__(self, parameters: StdioServerParameters) -> None:
        self.name = parameters.command
        self.credentials = Credentials()
        self._parameters = parameters

    def open(self) -> AbstractAsyncContextManager[Any]:
        # The server's log goes to the process's own stderr: a notebook's sys.stderr cannot be inherited.
        return stdio_client(self._parameters, errlog=None)  # type: ignore[arg-type]


class HTTPTransport:
    """`refusal` is the status of the last request if it failed. The SDK's errors leave it out."""

    def __init__(self, url: str, credentials: Credentials) -> None:
        self.name = public_address(url)
        self.credentials = credentials
        self.refusal: int | None = None
        self._url = url

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        self.refusal = None
        hooks: dict[str, list[Callable[..., Any]]] = {
            "request": [self._sign],
            "response": [self._note, _read_up_to_limit],
        }
        async with (
            httpx2.AsyncClient(
                headers={"accept-encoding": "gzip, deflate"}, timeout=httpx2.Timeout(30, read=None), event_hooks=hooks
            ) as http,
            streamable_http_client(
                self._url, http_client=http, max_sse_event_size=_LARGEST_MESSAGE, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    async def _sign(self, request: httpx2.Request) -> None:
        request.headers.update(await self.credentials.headers())

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.refusal = response.status_code if response.is_error else None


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
