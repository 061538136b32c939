"""Connections that follow their owner from one event loop to the next, and close by themselves.

Requests go to httpx's aiohttp transport directly. httpx's own pool is quadratic in waiting requests, and its client
keeps cookies from one user for the next and logs URLs, which may hold a key.
"""

from __future__ import annotations

import asyncio
import os
import ssl
import urllib.request
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

import httpx

from agent_pipeline.kit import uninterrupted

from .reading import ACCEPTED_ENCODINGS

if TYPE_CHECKING:
    from httpx_aiohttp import AiohttpTransport

# Most servers close an idle connection after five seconds or more.
_LIMITS = httpx.Limits(max_connections=1000, keepalive_expiry=4.5)


class ConnectionPool:
    """Sends `httpx.Request`s as they are, and follows no redirect. A given `client` is used instead, and stays open."""

    def __init__(self, client: httpx.AsyncClient | None = None) -> None:
        if not isinstance(client, httpx.AsyncClient | None):
            raise TypeError(f"http_client= takes an httpx.AsyncClient, not {type(client).__name__}.")
        self.client = client
        self._by_loop: dict[asyncio.AbstractEventLoop, _Connections] = {}
        # Also runs at exit. Until then it keeps the connections from the collector, and so from their warnings.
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
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            self._by_loop[loop] = connections = _Connections(self._by_loop)
            await anext(connections.lifetime)
        return await self._by_loop[loop].send(request)

    async def aclose(self) -> None:
        """Close this loop's connections once its requests have ended. The pool can be used again."""
        if connections := self._by_loop.pop(asyncio.get_running_loop(), None):
            await connections.retire()


class _Connections:
    """One owner's connections on one event loop."""

    def __init__(self, registry: dict[asyncio.AbstractEventLoop, _Connections]) -> None:
        self._by_origin: dict[tuple[str, bytes], AiohttpTransport] = {}
        self._requests = 0
        self._is_retired = False
        self.lifetime = self._live(registry)

    async def _live(self, registry: dict[asyncio.AbstractEventLoop, _Connections]) -> AsyncGenerator[None]:
        """A loop closes its suspended generators before it ends. asyncio has no other hook for that moment."""
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            if registry.get(loop) is self:
                del registry[loop]
            await self.close_now()

    async def close_now(self) -> None:
        while self._by_origin:
            await self._by_origin.popitem()[1].aclose()

    async def retire(self) -> None:
        self._is_retired = True
        if not self._requests:
            await self.lifetime.aclose()

    async def send(self, request: httpx.Request) -> httpx.Response:
        import aiohttp

        origin = request.url.scheme, request.url.netloc
        if origin not in self._by_origin:
            self._by_origin[origin] = _transport(request.url)
        self._requests += 1
        try:
            response = await self._by_origin[origin].handle_async_request(request)
        except BaseException as error:
            await self.end_request()
            if isinstance(error, aiohttp.ClientError):  # Its own message would repeat the URL.
                raise httpx.RemoteProtocolError("The server did not answer in HTTP.", request=request) from None
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _CountedBody(response.stream, self)
        return response

    async def end_request(self) -> None:
        self._requests -= 1
        if self._is_retired:
            await self.retire()


class _CountedBody(httpx.AsyncByteStream):
    def __init__(self, body: httpx.AsyncByteStream, connections: _Connections) -> None:
        self._body = body
        self._connections = connections

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._body)

    async def aclose(self) -> None:
        try:
            await self._body.aclose()
        finally:
            await self._connections.end_request()


def _abandon(by_loop: dict[asyncio.AbstractEventLoop, _Connections]) -> None:
    for loop, connections in list(by_loop.items()):
        if loop.is_running():
            asyncio.run_coroutine_threadsafe(connections.retire(), loop)
        elif asyncio._get_running_loop() is None:  # The loop was driven by hand, and never shut down.
            (asyncio.run if loop.is_closed() else loop.run_until_complete)(connections.close_now())


def _transport(url: httpx.URL) -> AiohttpTransport:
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
    # Loading the certificates takes as long as fifty requests. A bare context trusts nobody.
    tls = _tls_context(trusted) if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return AiohttpTransport(verify=tls, limits=_LIMITS, proxy=proxy)


@lru_cache(1)
def _tls_context(environment: object) -> ssl.SSLContext:
    return httpx.create_ssl_context()
