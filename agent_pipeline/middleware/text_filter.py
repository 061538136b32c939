"""Middleware that rewrites text as it streams."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from ..contracts.contexts import AgentContext, ChatContext
from ..values.interruptions import attach_work, work_done
from ..values.parts import Text, ToolCall, ToolResult
from ..values.responses import Emit, Response, Update
from .marks import Middleware, Next, live

R = TypeVar("R", bound=Response)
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
        return response.replace(
            messages=[
                message.with_text(regex.sub(expand, message.text)) if message.role == "assistant" else message
                for message in response.messages
            ]
        )

    @live
    async def filter_text(ctx: AgentContext | ChatContext, call_next: Next) -> Response:
        if ctx.emit:
            ctx = ctx.replace(emit=_Rewriter(ctx.emit, regex, expand, max_length))
        try:
            # What the rewriter still holds is emitted from this response, as the rest of the answer.
            return filtered(await call_next(ctx))
        except BaseException as error:
            if isinstance(ctx, AgentContext):
                attach_work(error, filtered(work_done(error)))
            raise

    return filter_text


class _Rewriter:
    def __init__(self, emit: Emit, regex: re.Pattern[str], expand: Expand, max_length: int) -> None:
        self._emit = emit
        self._regex = regex
        self._expand = expand
        self._max_length = max_length
        self._buffer = ""
        self._done = 0  # The buffer up to here has been emitted, and is kept for patterns that look behind.

    async def __call__(self, update: Update) -> None:
        if isinstance(update.part, Text):
            self._buffer += update.part.text
            await self._release(len(self._buffer) - self._max_length)
            return
        if isinstance(update.part, ToolCall | ToolResult) and self._buffer:  # The message's text is complete.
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
            await self._emit(Update(Text(text)))
