"""Takes the clients of httpx2, which the vendors' SDKs use, wherever one of httpx is expected.

httpx2 is a fork with the same interface and classes of its own. It is never imported here: whoever holds one of its
objects has done that.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import httpx


def as_httpx_client(client: object) -> httpx.AsyncClient | None:
    if client is None or isinstance(client, httpx.AsyncClient):
        return client
    if not ((httpx2 := sys.modules.get("httpx2")) and isinstance(client, httpx2.AsyncClient)):
        raise TypeError(f"http_client= takes an httpx.AsyncClient, or that of httpx2, not {type(client).__name__}.")
    timeout = httpx.Timeout(**client.timeout.as_dict())
    return httpx.AsyncClient(transport=_Transport(client), headers=client.headers.raw, timeout=timeout, trust_env=False)


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, client: Any) -> None:
        self._client = client

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        fields = {"headers": request.headers.raw, "content": await request.aread(), "extensions": request.extensions}
        theirs = sys.modules["httpx2"].Request(request.method, str(request.url), **fields)
        with _as_httpx_errors():
            response = await self._client.send(theirs, stream=True, follow_redirects=False)
        request.headers = httpx.Headers(theirs.headers.raw)  # With any token that its `auth` added, to be masked.
        headers = httpx.Headers(response.headers.raw)
        if response.is_stream_consumed:  # An event hook has read the body, which decompresses it.
            headers.pop("content-encoding", None)
        return httpx.Response(response.status_code, headers=headers, stream=_Body(response))


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: Any) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        response = self._response
        with _as_httpx_errors():
            async for chunk in response.aiter_bytes() if response.is_stream_consumed else response.aiter_raw():
                yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except sys.modules["httpx2"].RequestError as error:
        raise getattr(httpx, type(error).__name__, httpx.TransportError)(str(error)) from None
