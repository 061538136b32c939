"""The course of a model call over HTTP, which leaves a vendor only its request and its reader to write."""

from __future__ import annotations

import asyncio
import json
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from logging import getLogger
from typing import Any, TypeVar

import httpx

from agent_pipeline import (
    ChatContext,
    ChatResponse,
    ContextWindowError,
    Emit,
    IncompleteResponseError,
    Message,
    ModelError,
    RawChatClient,
    Reasoning,
    Text,
    Update,
)

from .conversation import Conversation, Rules
from .endpoint import Endpoint, is_event_stream, json_or_text
from .errors import model_error
from .media import Unfit, label
from .mending import new_media, without_refused
from .reader import Failure, Reader

logger = getLogger("agent_pipeline")
T = TypeVar("T")
# How long to wait for the end of the body after the last event, so that the connection can be used again.
_GRACE_SECONDS = 0.25
# Gemini refuses an expired file with 403. OpenRouter refuses an image with 404, and llama.cpp with 500.
_MENDABLE_STATUSES = (400, 403, 404, 413, 415, 422, 500)
_decode = json.JSONDecoder().decode


class HttpChatClient(RawChatClient):
    """A raw client for a JSON API that streams server-sent events."""

    _reader: Callable[[], Reader]

    def __init__(self, model: str, endpoint: Endpoint, api: str, rules: Rules) -> None:
        if not isinstance(model, str) or not model.strip():
            raise ValueError(f"{type(self).__name__} needs the name of a model, not {model!r}.")
        self.model = model.strip()
        self._endpoint = endpoint
        # Many services speak the same API, and none can read the signatures of another.
        self._conversation = Conversation(f"{api}@{endpoint.base_url.host}", rules)

    @abstractmethod
    def _request(self, ctx: ChatContext) -> tuple[str, bytes]:
        """The path and the body. It asks for a stream if `ctx.emit` is set."""

    def _mended(self, ctx: ChatContext, complaint: str) -> ChatContext:
        """What to try after the service has refused `ctx`. If that makes the same request, the refusal stands."""
        return without_refused(ctx, complaint, self._conversation.vendor)

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call."""
        self._check_input(ctx)
        request = self._request(ctx)
        while True:
            accepted = False
            try:
                async with self._endpoint.post(*request, stream=bool(ctx.emit)) as response:
                    accepted = True
                    return await self._read_response(response, ctx)
            except ModelError as error:
                if accepted or isinstance(error, ContextWindowError) or error.status not in _MENDABLE_STATUSES:
                    raise
                ctx = self._mended(ctx, str(error).partition(": ")[2])
                refused, request = request, self._request(ctx)
                if request == refused:
                    raise
                logger.warning("Asking again without what the service refused. %s", error)

    def _check_input(self, ctx: ChatContext) -> None:
        for media in new_media(ctx):
            try:
                self._conversation.rules.media.fit(media)
            except Unfit as reason:
                raise ModelError(f"{type(self).__name__} cannot send {label(media)}: {reason}.") from None

    async def _read_response(self, response: httpx.Response, ctx: ChatContext) -> ChatResponse:
        reader = self._reader()
        if is_stream := is_event_stream(response, bool(ctx.emit)):
            await self._read_stream(response, reader, ctx.emit)
        else:
            self._read(reader.read_body, json_or_text(response))
        message = Message("assistant", [self._conversation.adopt(part, ctx.tools) for part in reader.parts()])
        for part in message.parts:
            if ctx.emit and not is_stream and isinstance(part, Text | Reasoning) and part.text:
                await ctx.emit(Update(type(part)(part.text)))
        reason = reader.finish_reason or ("tool_calls" if message.tool_calls else "stop")
        return ChatResponse([message], usage=reader.usage(), finish_reason=reason, model=reader.model, id=reader.id)

    async def _read_stream(self, response: httpx.Response, reader: Reader, emit: Emit | None) -> None:
        async with aclosing(self._endpoint.events(response)) as batches:
            async for events in batches:
                for data in events:
                    if data.startswith("[DONE]"):
                        reader.read_done()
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

    def _read(self, read: Callable[[Any], T], data: Any) -> T:
        try:
            if data.get("error") or "error" in (data.get("type"), data.get("object")):
                raise Failure(data)
            return read(data)
        except Failure as failure:
            raise model_error(self._endpoint.service, None, failure.args[0]) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(
                f"{self._endpoint.service} did not answer as {type(self).__name__} expects. "
                f"Check base_url. The answer begins: {str(data)[:200]}"
            ) from error

    async def aclose(self) -> None:
        """Close the connections once they are idle. The client can be used again."""
        await self._endpoint.aclose()


async def _drain(batches: AsyncIterator[object]) -> None:
    with suppress(TimeoutError, IncompleteResponseError):
        async with asyncio.timeout(_GRACE_SECONDS):
            async for _ in batches:
                pass
