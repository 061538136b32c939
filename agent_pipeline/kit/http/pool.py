"""A pool of connections that works on any event loop and after a fork, and closes when its loop ends.

Requests go through aiohttp and not httpx, for three reasons. The time that httpx's own pool takes grows with
the square of the waiting requests. Its client keeps one user's cookies for the next. And it logs URLs, with any key.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import httpx

from agent_pipeline.kit import PerProcess, this_process, uninterrupted

from .httpx2_clients import as_httpx_client
from .reading import ACCEPTED_ENCODINGS

if TYPE_CHECKING:
    from .origin import DirectResponse, Origin, Timeouts


class ConnectionPool:
    """Sends `httpx.Request`s as they are, and follows no redirect. A given `client` is used instead, and stays open."""

    def __init__(self, client: httpx.AsyncClient | None = None) -> None:
        self.client = as_httpx_client(client)
        self._by_loop: PerProcess[dict[asyncio.AbstractEventLoop, _Connections]] = PerProcess(dict)
        # Closes the connections when the pool is collected or the program ends, so that aiohttp does not warn of them.
        weakref.finalize(self, _abandon, self._by_loop)

    @asynccontextmanager
    async def stream(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        """The response with its body unread, and closed when the block ends."""
        response = await self.send(request)
        try:
            yield response
        finally:
            if not response.is_closed:
                await uninterrupted(response.aclose())

    async def send(self, request: httpx.Request) -> httpx.Response:
        """The response with its body unread. The caller reads it to its end or closes it."""
        if self.client:
            # The client may offer Brotli or Zstandard too, which `iter_body` cannot read.
            if "gzip" in self.client.headers.get("accept-encoding", ""):
                request.headers.setdefault("accept-encoding", ACCEPTED_ENCODINGS)
            for name, value in self.client.headers.items():
                request.headers.setdefault(name, value)
            request.extensions.setdefault("timeout", self.client.timeout.as_dict())
            return await self.client.send(request, stream=True, follow_redirects=False)
        body: bytes | AsyncIterable[bytes]
        try:
            body = request.content
        except httpx.RequestNotRead:
            assert isinstance(request.stream, httpx.AsyncByteStream)
            body = request.stream
            request.headers.pop("transfer-encoding", None)  # aiohttp sets it.
        waits = request.extensions.get("timeout", {})
        return (await self.send_directly(request.method, request.url, request.headers, body, waits)).as_httpx(request)

    async def send_directly(
        self,
        method: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes],
        waits: Timeouts,
    ) -> DirectResponse:
        """Like `send`, but quicker, and never through a given `client`."""
        loop, by_loop = asyncio.get_running_loop(), self._by_loop.get()
        if loop not in by_loop:
            by_loop[loop] = connections = _Connections(by_loop)
            await anext(connections.lifetime)
        return await by_loop[loop].begin_request(url).request(method, url, headers, body, waits)

    async def aclose(self) -> None:
        """Close this loop's connections once its requests have ended. The pool can be used again."""
        if connections := self._by_loop.get().pop(asyncio.get_running_loop(), None):
            await connections.retire()


class _Connections:
    """One owner's connections on one event loop."""

    def __init__(self, registry: dict[asyncio.AbstractEventLoop, _Connections]) -> None:
        self._by_origin: dict[tuple[str, bytes], Origin] = {}
        self._requests = 0
        self._is_retired = False
        self.lifetime = self._live(registry)

    async def _live(self, registry: dict[asyncio.AbstractEventLoop, _Connections]) -> AsyncGenerator[None]:
        """A loop closes its suspended generators before it ends. asyncio has no other hook for that moment."""
        loop, process = asyncio.get_running_loop(), this_process()
        try:
            yield
        finally:
            if registry.get(loop) is self:
                del registry[loop]
            if this_process() == process:  # A forked child must leave its parent's connections open.
                await self.close_now()

    async def close_now(self) -> None:
        while self._by_origin:
            await self._by_origin.popitem()[1].aclose()

    async def retire(self) -> None:
        self._is_retired = True
        if not self._requests:
            await self.lifetime.aclose()

    def begin_request(self, url: httpx.URL) -> Origin:
        key = url.scheme, url.netloc
        if key not in self._by_origin:
            from .origin import Origin  # aiohttp is slow to import, and a program with a client of its own needs none.

            self._by_origin[key] = Origin(url, self._end_request)
        self._requests += 1
        return self._by_origin[key]

    async def _end_request(self) -> None:
        self._requests -= 1
        if self._is_retired:
            await self.retire()


def _abandon(by_loop: PerProcess[dict[asyncio.AbstractEventLoop, _Connections]]) -> None:
    for loop, connections in list(by_loop.get().items()):
        if loop.is_running():
            asyncio.run_coroutine_threadsafe(connections.retire(), loop)
        elif asyncio._get_running_loop():
            continue
        elif loop.is_closed():  # It was driven by hand, and never shut down.
            asyncio.run(connections.close_now())
        else:
            closing = loop.create_task(connections.close_now())
            closing.add_done_callback(lambda task: task.get_loop().stop())
            while not closing.done():  # Jupyter leaves requests to stop in the loop's queue.
                loop.run_forever()
