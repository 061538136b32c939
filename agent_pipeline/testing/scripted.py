"""A model that says what the test tells it to."""

from __future__ import annotations

import asyncio
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeAlias

from agent_pipeline import (
    ChatContext,
    ChatResponse,
    Message,
    Part,
    Prices,
    RawChatClient,
    Reasoning,
    Text,
    Update,
    Usage,
)

Reply: TypeAlias = str | Part | Sequence[str | Part] | ChatResponse | Exception
_CHARACTERS_PER_TOKEN = 5


class ScriptedClient(RawChatClient):
    """Gives its replies in order, word by word when streamed.

    Its usage is in proportion to the text: a token for every five characters of instructions, messages, arguments and
    results, and at least one for each word of prose.

    Args:
        *replies: One for each model call: text, a part such as a `ToolCall`, a list of these, a whole
            `ChatResponse`, an exception to raise, or a function from the `ChatContext` to any of these.
        repeat: Whether the last reply is given again for ever.
        prices: What its tokens cost, for tests of `Limits(cost=)`.

    Attributes:
        requests: The context of each call so far.
    """

    model = "scripted"
    provider = "scripted"

    def __init__(
        self, *replies: Reply | Callable[[ChatContext], Reply], repeat: bool = False, prices: Prices | None = None
    ) -> None:
        self.prices = prices
        self._replies = deque(replies)
        self._repeat = repeat
        self.requests: list[ChatContext] = []

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        self.requests.append(ctx)
        if not self._replies:
            raise AssertionError(f"The script has no reply for model call {len(self.requests)}.")
        scripted = self._replies[0] if self._repeat and len(self._replies) == 1 else self._replies.popleft()
        await asyncio.sleep(0)  # A real model lets other tasks run.
        reply = scripted(ctx) if callable(scripted) else scripted
        if isinstance(reply, Exception):
            raise reply
        response = reply if isinstance(reply, ChatResponse) else _as_response(Message("assistant", reply), ctx)
        for part in (part for message in response.messages for part in message.parts):
            if ctx.emit and isinstance(part, Text | Reasoning):
                for word in re.findall(r"\s*\S+|\s+", part.text):
                    await ctx.emit(Update(type(part)(word)))
                    await asyncio.sleep(0)
        return response


def _as_response(message: Message, ctx: ChatContext) -> ChatResponse:
    read = _tokens(ctx.instructions) + sum(map(_tokens_in, ctx.messages))
    usage = Usage(read, _tokens_in(message) + len(message.tool_calls))
    return ChatResponse([message], usage=usage, finish_reason="tool_calls" if message.tool_calls else "stop")


def _tokens(text: str) -> int:
    return max(len(text.split()), len(text) // _CHARACTERS_PER_TOKEN)


def _tokens_in(message: Message) -> int:
    data = [*(str(call.arguments) for call in message.tool_calls), *(result.text for result in message.tool_results)]
    return _tokens(message.text) + sum(len(text) // _CHARACTERS_PER_TOKEN for text in data)
