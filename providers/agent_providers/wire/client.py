"""The course of a model call over HTTP, which leaves a vendor only its request and its reader to write."""

from __future__ import annotations

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import aclosing, suppress
from typing import Any

import httpx

from agent_pipeline import ChatContext, ChatResponse, IncompleteResponseError, ModelError, Part, RawChatClient, Update
from agent_pipeline.responses import Emit

from .endpoint import Endpoint, is_event_stream, json_or_text
from .errors import model_error
from .events import EventDecoder

# How long to wait for the end of the body after the last event, so that the connection can be used again.
_GRACE_SECONDS = 0.25
_decode = json.JSONDecoder().decode
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Reader(ABC):
    """Puts one response together, from a stream's events or from a whole body.

    Attributes:
        is_complete: Whether the service has said that the answer is whole.
        is_closed: Whether it has also said that no more events follow.
    """

    is_complete = False
    is_closed = False

    @abstractmethod
    def read_event(self, event: dict[str, Any]) -> Iterable[Part]:
        """Take in an event, and return the text and reasoning that it adds."""

    @abstractmethod
    def read_body(self, body: dict[str, Any]) -> Iterable[Part]:
        """Take in a whole body, and return its text and reasoning."""

    @abstractmethod
    def response(self) -> ChatResponse:
        """All that was read."""


class HttpChatClient(RawChatClient):
    """A raw client for a JSON API that streams server-sent events."""

    _endpoint: Endpoint

    @abstractmethod
    def _request(self, ctx: ChatContext) -> tuple[str, bytes]:
        """The path and the body. It asks for a stream if `ctx.emit` is set."""

    @abstractmethod
    def _reader(self) -> Reader: ...

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call."""
        reader = self._reader()
        async with self._endpoint.post(*self._request(ctx)) as response:
            if is_event_stream(response):
                await self._read_stream(response, reader, ctx.emit)
            else:
                for part in self._read(reader.read_body, json_or_text(response)):
                    if ctx.emit:
                        await ctx.emit(Update(part))
            return reader.response()

    async def _read_stream(self, response: httpx.Response, reader: Reader, emit: Emit | None) -> None:
        async with aclosing(_event_batches(response)) as batches:
            async for events in batches:
                for data in events:
                    if data == "[DONE]":
                        reader.is_complete = reader.is_closed = True
                        break
                    try:
                        event = _decode(data)
                    except ValueError:
                        raise IncompleteResponseError(f"{self._endpoint.service} sent a broken event.") from None
                    for part in self._read(reader.read_event, event):
                        if emit:
                            await emit(Update(part))
                if reader.is_closed:
                    await _drain(batches)
                    break
        if not reader.is_complete:
            raise IncompleteResponseError(f"The stream from {self._endpoint.service} ended before the answer did.")

    def _read(self, read: Any, data: Any) -> Iterable[Part]:
        try:
            if data.get("error"):
                raise model_error(self._endpoint.service, None, data)
            parts: Iterable[Part] = read(data)
        except (AttributeError, LookupError, TypeError) as error:
            raise ModelError(
                f"{self._endpoint.service} did not answer as {type(self).__name__} expects. "
                f"Check base_url. The answer begins: {str(data)[:200]}"
            ) from error
        return parts

    async def aclose(self) -> None:
        """Close the connections once they are idle. The client can be used again."""
        await self._endpoint.aclose()


async def _event_batches(response: httpx.Response) -> Any:
    """All the events that have arrived at once, so that each does not cost a turn of a generator."""
    decoder = EventDecoder()
    async for chunk in response.aiter_bytes():
        yield decoder.feed(chunk)
    yield decoder.close()


async def _drain(batches: AsyncIterator[object]) -> None:
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_GRACE_SECONDS):
            async for _ in batches:
                pass


def to_json(value: object) -> bytes:
    return _encode(value).encode()


def json_body(fields: Mapping[str, Any], **arrays: Iterable[bytes]) -> bytes:
    """A JSON object from `fields` that are not `None`, and from arrays whose items are encoded already."""
    pieces = [to_json({name: value for name, value in fields.items() if value is not None})[:-1]]
    for name, items in arrays.items():
        if name not in fields and (joined := b",".join(filter(None, items))):
            pieces += [b"," if pieces != [b"{"] else b"", b'"%s":[' % name.encode(), joined, b"]"]
    return b"".join([*pieces, b"}"])
