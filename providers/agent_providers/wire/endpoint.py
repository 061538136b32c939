"""One service's address, with the retries, time-outs and errors of every call to it."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import count
from typing import Any

import httpx

from agent_pipeline import IncompleteResponseError, ModelError, NoAnswerError
from agent_pipeline.kit import uninterrupted
from agent_pipeline.kit.http import ConnectionPool, back_off, retry_delay

from .errors import model_error
from .events import EventDecoder

DEFAULT_TIMEOUT = httpx.Timeout(600, connect=5)
DEFAULT_MAX_RETRIES = 2
_HEADERS = {"content-type": "application/json", "accept-encoding": "gzip", "user-agent": "agent-pipeline"}
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie")
_SHORTEST_SECRET = 8

Credentials = Callable[[], Awaitable[Mapping[str, str]]]


class Endpoint:
    """`credentials` gives headers before every attempt, so that tokens can be refreshed. `headers` outrank them."""

    def __init__(
        self,
        base_url: str,
        credentials: Credentials,
        *,
        headers: Mapping[str, str] | None = None,
        http_client: httpx.AsyncClient | None = None,
        timeout: float | httpx.Timeout | None = None,
        max_retries: int = DEFAULT_MAX_RETRIES,
    ) -> None:
        self.base_url = httpx.URL(base_url)
        if self.base_url.scheme not in ("http", "https") or not self.base_url.host:
            raise ValueError("The service's address must begin with http:// or https:// and name a host.")
        self.service = self.base_url.netloc.decode()
        self._credentials = credentials
        self._headers = _HEADERS | {name.lower(): value.strip() for name, value in (headers or {}).items()}
        for name, value in self._headers.items():
            if not (value.isascii() and value.isprintable()):  # httpx would refuse it later, and quote it.
                raise ValueError(f"The value of the header {name} holds a character that cannot go in a header.")
        self._pool = ConnectionPool(http_client)
        self._max_retries = max_retries
        if timeout is None and http_client and http_client.timeout != httpx.Timeout(5):  # Not httpx's default.
            timeout = http_client.timeout
        self._timeout = httpx.Timeout(DEFAULT_TIMEOUT if timeout is None else timeout).as_dict()

    @asynccontextmanager
    async def post(self, path: str, body: bytes, *, stream: bool = False) -> AsyncIterator[httpx.Response]:
        """A successful response: unread if it `is_event_stream`, and otherwise read whole."""
        secrets: list[str] = []
        try:
            response = await self._send(path, body, stream, secrets)
            try:
                yield response
            finally:
                if not response.is_closed:
                    await uninterrupted(response.aclose())
        except ModelError as error:  # Some services quote the key that they refuse.
            for secret in secrets:
                error.args = (str(error).replace(secret, "[secret]"),)
            raise

    async def events(self, response: httpx.Response) -> AsyncGenerator[list[str]]:
        """All the events that have arrived at once, so that each does not cost a turn of a generator."""
        decoder = EventDecoder()
        try:
            async for chunk in response.aiter_bytes():
                yield decoder.feed(chunk)
        except httpx.HTTPError as error:
            raise self._broken(error, midway=True) from None
        yield decoder.close()

    async def _send(self, path: str, body: bytes, stream: bool, secrets: list[str]) -> httpx.Response:
        for attempt in count():
            headers, url = {**await self._credentials(), **self._headers}, _join(self.base_url, path)
            secrets += _secrets(headers)
            request = httpx.Request("POST", url, headers=headers, content=body, extensions={"timeout": self._timeout})
            response = None
            try:
                response = await self._pool.send(request)
                if response.is_success and is_event_stream(response, stream):
                    return response
                await _read_and_close(response)
            except httpx.HTTPError as error:
                failure = self._broken(error, midway=response is not None)
                delay: float | None = back_off(attempt)
            else:
                if response.is_success:
                    return response
                failure = model_error(self.service, response.status_code, json_or_text(response))
                delay = retry_delay(response, attempt)
            if delay is None or attempt >= self._max_retries:
                break
            await asyncio.sleep(delay)
        raise failure

    def _broken(self, error: httpx.HTTPError, *, midway: bool) -> ModelError:
        cause = "it timed out (see timeout=)" if isinstance(error, httpx.TimeoutException) else error or repr(error)
        if midway:
            return IncompleteResponseError(f"The answer from {self.service} broke off: {cause}")
        return NoAnswerError(f"No answer from {self.service}: {cause}")

    async def aclose(self) -> None:
        await self._pool.aclose()


def _secrets(headers: Mapping[str, str]) -> list[str]:
    words = (word for name, value in headers.items() if _SECRET_HEADER.search(name) for word in value.split())
    return [word for word in words if len(word) >= _SHORTEST_SECRET]


async def _read_and_close(response: httpx.Response) -> None:
    try:
        await response.aread()
    finally:
        if not response.is_closed:
            await uninterrupted(response.aclose())


@lru_cache(64)
def _join(base_url: httpx.URL, path: str) -> httpx.URL:
    """Keeps the base's query, which gateways use for versions."""
    path, _, query = path.partition("?")
    base, _, base_query = base_url.raw_path.decode().partition("?")
    query = "&".join(filter(None, (base_query, query)))
    return base_url.copy_with(raw_path=f"{base.rstrip('/')}/{path}{'?' if query else ''}{query}".encode())


def is_event_stream(response: httpx.Response, asked: bool) -> bool:
    """Some servers answer whole when asked for a stream, and some proxies lose the content type."""
    kind = response.headers.get("content-type", "").lower()
    return "text/event-stream" in kind or (asked and "json" not in kind and "html" not in kind)


def json_or_text(response: httpx.Response) -> Any:
    try:
        return json.loads(response.content)
    except ValueError:
        return response.text
