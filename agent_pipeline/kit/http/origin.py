"""Connections to one origin, through aiohttp.

This speaks to aiohttp directly, since to build httpx's requests and responses takes a fifth of a short run's CPU.
Its errors are httpx's, so that callers handle one family of them whoever sends the request.
"""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
import sys
import urllib.request
import weakref
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import aiohttp
import httpx
import yarl

from agent_pipeline.kit import PerProcess

Timeouts: TypeAlias = Mapping[str, float | None]
"""As `httpx.Timeout.as_dict` gives them."""

_IDLE_SECONDS = 4.5  # Most servers close an idle connection after five seconds or more.
# Seconds before the first probe (the second name is macOS's), seconds between probes, and how many may go unanswered.
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
_MOST_CONNECTIONS = 16_384  # Each needs a local port, of which most systems have this many or a few more.
_CHUNK = 16 * 1024
_AUTOMATIC_HEADERS = ("user-agent", "accept", "accept-encoding", "content-type")  # aiohttp would add its own.
_ERRORS: list[tuple[type[Exception], type[httpx.TransportError]]] = [
    (aiohttp.ConnectionTimeoutError, httpx.ConnectTimeout),
    (aiohttp.ServerTimeoutError, httpx.ReadTimeout),
    (aiohttp.ClientConnectionError, httpx.ConnectError),
    (aiohttp.ClientPayloadError, httpx.ReadError),
    (aiohttp.InvalidURL, httpx.UnsupportedProtocol),
    (aiohttp.NonHttpUrlClientError, httpx.UnsupportedProtocol),
]
# By loop and origin. All pools share them, since a program may make a client for each run.
_queues: PerProcess[weakref.WeakValueDictionary[object, asyncio.Semaphore]] = PerProcess(weakref.WeakValueDictionary)

# asyncio reads from a plain socket into a new buffer of 256 KB. glibc maps and unmaps memory for each block of that
# size, which is a twentieth of a short run's CPU, until the process has once freed a larger one.
bytes(2**19)


class Origin:
    """The connections to one scheme, host and port. `on_end` is awaited once for each request, when it has ended."""

    def __init__(self, url: httpx.URL, on_end: Callable[[], Awaitable[None]]) -> None:
        self._on_end = on_end
        self._queue = _queue_for((url.scheme, url.netloc))
        proxy = _proxy_for(url)
        self._proxy = str(proxy.url) if proxy else None
        login: dict[str, str] | None = None
        if proxy and proxy.raw_auth:
            login = {"proxy-authorization": f"Basic {b64encode(b':'.join(proxy.raw_auth)).decode()}"}
        # With HTTPS the login goes on the request for the tunnel, where the origin cannot see it.
        self._tunnel_login = login if url.scheme == "https" else None
        self._request_login = None if url.scheme == "https" else login
        trusted = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        needs_tls = url.scheme == "https" or (proxy is not None and proxy.url.scheme == "https")
        # Loading the certificates takes as long as fifty requests, so plain HTTP goes without.
        self._tls: ssl.SSLContext | bool = _tls_context(trusted) if needs_tls else True
        # Our own queue limits the connections, since aiohttp counts the wait in its queue against the time-out.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=_probing_socket)
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    async def request(
        self,
        method: str,
        url: httpx.URL,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes],
        waits: Timeouts,
    ) -> DirectResponse:
        has_place = False
        try:
            has_place = await self._queue.acquire()
            response = await self._session.request(
                method,
                yarl.URL(str(url), encoded=True),
                headers={**headers, **self._request_login} if self._request_login else headers,
                data=body or None,
                skip_auto_headers=[name for name in _AUTOMATIC_HEADERS if name not in headers] or None,
                allow_redirects=False,
                timeout=_timeout(waits.get("connect"), waits.get("read")),
                ssl=self._tls,
                proxy=self._proxy,
                proxy_headers=self._tunnel_login,
            )
        except BaseException as error:
            await (self._end_request() if has_place else self._on_end())
            if isinstance(error, aiohttp.ClientError):
                raise _as_httpx_error(error) from None
            raise
        return DirectResponse(response, self._end_request)

    async def aclose(self) -> None:
        await self._session.close()

    async def _end_request(self) -> None:
        self._queue.release()
        await self._on_end()


class DirectResponse(httpx.AsyncByteStream):
    """A response whose body is unread, with the few attributes of `httpx.Response` that a model's client needs."""

    def __init__(self, response: aiohttp.ClientResponse, on_end: Callable[[], Awaitable[None]]) -> None:
        self.status_code = response.status
        self.is_success = 200 <= response.status < 300
        self.is_closed = False
        self.headers = {name.lower(): value for name, value in response.headers.items()}
        if len(self.headers) < len(response.headers):
            self.headers = {name: ", ".join(response.headers.getall(name)) for name in self.headers}
        self._response = response
        self._on_end = on_end

    def as_httpx(self, request: httpx.Request) -> httpx.Response:
        """The same response, with its body still to be read."""
        extensions = {"http_version": b"HTTP/1.1"}
        if reason := self._response.reason:
            extensions["reason_phrase"] = reason.encode(errors="replace")
        headers = self._response.raw_headers
        return httpx.Response(self.status_code, headers=headers, stream=self, request=request, extensions=extensions)

    async def plain_body_if_here(self) -> bytes | None:
        """A short body mostly comes together with the headers, and then needs no iterator."""
        content = self._response.content
        if "content-encoding" in self.headers or not content.is_eof() or content.exception():
            return None
        body = content.read_nowait()
        await self.aclose()
        return body

    async def aiter_raw(self) -> AsyncGenerator[bytes]:
        try:
            while chunk := await self._response.content.read(_CHUNK):
                yield chunk
        except aiohttp.ClientError as error:
            raise _as_httpx_error(error) from None
        await self.aclose()

    __aiter__ = aiter_raw

    async def aclose(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._response.release()  # If the body was not read to its end, this closes the connection.
            await self._on_end()


def _as_httpx_error(error: aiohttp.ClientError) -> httpx.TransportError:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return httpx.ProxyError(f"The proxy answered {error.status} {error.message}.")
    for theirs, ours in _ERRORS:
        if isinstance(error, theirs):
            return ours(str(error))
    return httpx.RemoteProtocolError("The server did not answer in HTTP.")  # Its own message would repeat the URL.


@lru_cache(16)
def _timeout(connect: float | None, read: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=connect, sock_connect=connect, sock_read=read)


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    if proxy.url.scheme not in ("http", "https"):
        raise httpx.ProxyError("A SOCKS proxy needs http_client=httpx.AsyncClient(), with httpx[socks] installed.")
    return proxy


def _queue_for(origin: object) -> asyncio.Semaphore:
    """Requests wait here, with no time-out, while the origin has as many connections as the process can afford."""
    places = _MOST_CONNECTIONS
    if sys.platform != "win32":
        import resource

        if (open_files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            places = min(places, open_files * 3 // 4)
    return _queues.get().setdefault((asyncio.get_running_loop(), origin), asyncio.Semaphore(places))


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
