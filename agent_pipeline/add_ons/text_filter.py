"""Middleware that rewrites text as it streams."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from agent_pipeline import (
    AgentContext,
    AgentResponse,
    ChatContext,
    ChatResponse,
    Emit,
    Middleware,
    Next,
    Progress,
    Text,
    ToolCall,
    ToolResult,
    Update,
    live,
)
from agent_pipeline.kit import END_OF_TEXT, attach_work, work_done

R = TypeVar("R", bound=AgentResponse | ChatResponse)
Expand = Callable[[re.Match[str]], str]


def text_filter(
    pattern: str | re.Pattern[str], replacement: str | Expand, *, max_length: int = 200
) -> Middleware[Any, Any]:
    """Live agent or chat middleware that rewrites answers as `re.sub` would, even where a match spans chunks.

    Args:
        pattern: A regular expression. Empty matches are left alone.
        replacement: A template or a function, as for `re.sub`.
        max_length: The most characters needed to recognise a match. The stream lags by this many.
    """
    if max_length < 1:
        raise ValueError("max_length is the length of the longest match, so it must be at least 1.")
    regex = re.compile(pattern)

    def expand(match: re.Match[str]) -> str:
        if not match[0]:
            return ""
        return replacement(match) if callable(replacement) else match.expand(replacement)

    def filtered(response: R) -> R:
        messages = [
            message.with_text(regex.sub(expand, message.text)) if message.role == "assistant" else message
            for message in response.messages
        ]
        return cast(R, response.replace(messages=messages))

    @live
    async def filter_text(ctx: AgentContext | ChatContext, call_next: Next) -> AgentResponse | ChatResponse:
        if ctx.emit:
            ctx = ctx.replace(emit=_Streams(partial(_Rewriter, ctx.emit, regex, expand, max_length)))
        try:
            # What the rewriter still holds is emitted from this response, as the rest of the answer.
            return filtered(await call_next(ctx))
        except BaseException as error:
            if isinstance(ctx, AgentContext):
                attach_work(error, filtered(work_done(error)))
            raise

    vars(filter_text)["rewrites_text"] = True
    return filter_text


class _Streams:
    """Gives the text of each nested call a rewriter of its own, since the updates of parallel calls interleave."""

    def __init__(self, new_rewriter: Callable[[Update], _Rewriter]) -> None:
        self._new_rewriter = new_rewriter
        self._rewriters: dict[object, _Rewriter] = {}

    def __call__(self, update: Update) -> Awaitable[None]:
        origin = update.path, update.call_ids
        rewriter = self._rewriters.pop(origin, None) or self._new_rewriter(update)
        if update.part is not END_OF_TEXT:
            self._rewriters[origin] = rewriter
        return rewriter(update)


class _Rewriter:
    def __init__(self, emit: Emit, regex: re.Pattern[str], expand: Expand, max_length: int, first: Update) -> None:
        self._origin = first.path, first.call_ids
        self._emit = emit
        self._regex = regex
        self._expand = expand
        self._max_length = max_length
        self._buffer = ""
        self._done = 0  # The buffer up to here has been emitted, and is kept for patterns that look behind.

    async def __call__(self, update: Update) -> None:
        ends_text = update.part is END_OF_TEXT or isinstance(update.part, ToolCall | ToolResult)
        if isinstance(update.part, Progress):
            update = replace(update, part=Progress(self._regex.sub(self._expand, update.part.text)))
        elif isinstance(result := update.part, ToolResult) and any(self._origin):  # It may be an inner agent's answer.
            if (text := self._regex.sub(self._expand, result.text)) != result.text:
                update = replace(update, part=ToolResult(result.call_id, text, result.is_error))
        elif isinstance(update.part, Text) and not ends_text:
            self._buffer += update.part.text
            await self._release(len(self._buffer) - self._max_length)
            return
        if ends_text and self._buffer:
            await self._release(len(self._buffer) + 1)
            self._buffer, self._done = "", 0
        await self._emit(update)

    async def _release(self, end: int) -> None:
        """Emit the text before `end`, where no later text can begin or change a match."""
        if end <= self._done:
            return
        pieces, position = [], self._done
        for match in self._regex.finditer(self._buffer, position):
            may_grow = match.end() == len(self._buffer) >= end
            if match.start() >= end or may_grow:
                end = min(end, match.start())
                break
            pieces += [self._buffer[position : match.start()], self._expand(match)]
            position = match.end()
        end = max(end, position)
        pieces.append(self._buffer[position:end])
        dropped = max(0, end - self._max_length)
        self._buffer, self._done = self._buffer[dropped:], end - dropped
        if text := "".join(pieces):
            await self._emit(Update(Text(text), *self._origin))
