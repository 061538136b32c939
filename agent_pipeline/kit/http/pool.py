"""A pool of connections that works on any event loop and after a fork, and closes when its loop ends.

Requests go to httpx's aiohttp transport directly, for three reasons. The time that httpx's own pool takes grows with
the square of the waiting requests. Its client keeps one user's cookies for the next. And it logs URLs, with any key.
"""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
import sys
import urllib.request
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import httpx

from agent_pipeline.kit import PerProcess, this_process, uninterrupted

from .httpx2_clients import as_httpx_client
from .reading import ACCEPTED_ENCODINGS

if TYPE_CHECKING:
    from httpx_aiohttp import AiohttpTransport

_IDLE_SECONDS = 4.5  # Most servers close an idle connection after five seconds or more.
# Seconds before the first probe (the second name is macOS's), seconds between probes, and how many may go unanswered.
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
_MOST_CONNECTIONS = 16_384  # Each needs a local port, of which most systems have this many or a few more.
# By loop and origin. All pools share them, since a program may make a client for each run.
_queues: PerProcess[weakref.WeakValueDictionary[object, asyncio.Semaphore]] = PerProcess(weakref.WeakValueDictionary)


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
        loop, by_loop = asyncio.get_running_loop(), self._by_loop.get()
        if loop not in by_loop:
            by_loop[loop] = connections = _Connections(by_loop)
            await anext(connections.lifetime)
        return await by_loop[loop].send(request)

    async def aclose(self) -> None:
        """Close this loop's connections once its requests have ended. The pool can be used again."""
        if connections := self._by_loop.get().pop(asyncio.get_running_loop(), None):
            await connections.retire()


class _Connections:
    """One owner's connections on one event loop."""

    def __init__(self, registry: dict[asyncio.AbstractEventLoop, _Connections]) -> None:
        self._by_origin: dict[tuple[str, bytes], tuple[AiohttpTransport, asyncio.Semaphore]] = {}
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
            _, (transport, _) = self._by_origin.popitem()
            await transport.aclose()

    async def retire(self) -> None:
        self._is_retired = True
        if not self._requests:
            await self.lifetime.aclose()

    async def send(self, request: httpx.Request) -> httpx.Response:
        import aiohttp

        origin = request.url.scheme, request.url.netloc
        if origin not in self._by_origin:
            self._by_origin[origin] = _transport(request.url), _queue_for(origin)
        transport, queue = self._by_origin[origin]
        self._requests += 1
        has_place = False
        try:
            has_place = await queue.acquire()
            response = await transport.handle_async_request(request)
        except BaseException as error:
            if has_place:
                queue.release()
            await self.end_request()
            if isinstance(error, aiohttp.ClientError):  # Its own message would repeat the URL.
                raise httpx.RemoteProtocolError("The server did not answer in HTTP.", request=request) from None
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _CountedBody(response.stream, self, queue)
        return response

    async def end_request(self) -> None:
        self._requests -= 1
        if self._is_retired:
            await self.retire()


class _CountedBody(httpx.AsyncByteStream):
    def __init__(self, body: httpx.AsyncByteStream, connections: _Connections, queue: asyncio.Semaphore) -> None:
        self._body = body
        self._queue = queue
        self._connections = connections

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._body)

    async def aclose(self) -> None:
        try:
            await self._body.aclose()
        finally:
            self._queue.release()
            await self._connections.end_request()


def _queue_for(origin: object) -> asyncio.Semaphore:
    """Requests wait here, with no time-out, while the origin has as many connections as the process can afford."""
    places = _MOST_CONNECTIONS
    if sys.platform != "win32":
        import resource

        if (open_files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            places = min(places, open_files * 3 // 4)
    return _queues.get().setdefault((asyncio.get_running_loop(), origin), asyncio.Semaphore(places))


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


def _transport(url: httpx.URL) -> AiohttpTransport:
    import aiohttp
    from httpx_aiohttp import AiohttpTransport

    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    proxy = None
    if address and not urllib.request.proxy_bypass(url.netloc.decode()):
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
        if proxy.url.scheme not in ("http", "https"):
            raise httpx.ProxyError("A SOCKS proxy needs http_client=httpx.AsyncClient(), with httpx[socks] installed.")
    needs_tls = url.scheme == "https" or (proxy is not None and proxy.url.scheme == "https")
    trusted = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    # Loading the certificates takes as long as fifty requests. Plain HTTP gets a context without any.
    tls = _tls_context(trusted) if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    transport = AiohttpTransport(verify=tls, proxy=proxy)
    # Our own queue limits the connections, since aiohttp counts the wait in its queue against the time-out to connect.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=_probing_socket)
    transport.client = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    return transport


def _probing_socket(address: tuple[Any, ...]) -> socket.socket:
    """A socket with TCP keep-alive. Without it, a NAT forgets a connection while the model thinks for minutes."""
    probing = socket.socket(*address[:3])
    with suppress(OSError):  # Some sandboxes refuse these options.
        probing.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in _PROBES.keys() & vars(socket).keys():
            probing.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _PROBES[name])
    return probing


@lru_cache(1)
def _tls_context(environment: object) -> ssl.SSLContext:
    return httpx.create_ssl_context()
