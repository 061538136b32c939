"""How many tools there is room for."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from logging import getLogger

from agent_pipeline import ChatContext, Tool
from agent_pipeline.kit import estimate_tokens

logger = getLogger("agent_pipeline")
_PER_TOOL = 4
_SHARE_OF_ROOM = 2 / 3
_LEAST_FOR_MESSAGES = 100


class SchemaBudget:
    """The tools keep within `max_tokens`, and within two thirds of the room that compaction has for `ctx`.

    Args:
        ctx: The request without the tools that are to fit.
        taken: A tool in it that counts against `max_tokens` too.
    """

    def __init__(self, max_tokens: int | None, ctx: ChatContext, taken: Tool) -> None:
        self._max_tokens = None if max_tokens is None else max_tokens - taken.encoded(_tokens, _tokens)
        self._room_left = ctx.run.loop.room_left if ctx.run else None
        self._room = self._room_left(ctx) if self._room_left else 0

    def fitting(self, tools: Iterable[Tool], *, required: Collection[str] = (), best: str = "") -> list[Tool]:
        """The tools that fit, taken in order. Two kinds of tool, which must come first, may exceed the budget.

        Args:
            tools: The most wanted first.
            required: The names of those without which the run cannot go on.
            best: The name of one that stays unless it would leave the messages no room at all.
        """
        if self._max_tokens is None and self._room_left is None:
            return list(tools)
        kept: list[Tool] = []
        tokens = room = 0
        for tool in dict.fromkeys(tools):
            more_tokens, more_room = tokens + tool.encoded(_tokens, _tokens), room + self._room_taken_by(tool)
            if tool.name == best:
                fits = self._has_room(more_room, self._room - _LEAST_FOR_MESSAGES)
            else:
                is_within = self._max_tokens is None or more_tokens <= self._max_tokens
                fits = is_within and self._has_room(more_room, self._room * _SHARE_OF_ROOM)
            if fits or tool.name in required:
                kept.append(tool)
                tokens, room = more_tokens, more_room
            elif tool.name == best:
                logger.warning("The schema of %s is too large to offer. Raise max_tokens= of Compaction.", tool.name)
        return kept

    def _has_room(self, needed: int, available: float) -> bool:
        return self._room_left is None or needed <= available

    def _room_taken_by(self, tool: Tool) -> int:
        """Compaction may count tokens in a way of its own."""
        return self._room_left(ChatContext()) - self._room_left(ChatContext(tools=[tool])) if self._room_left else 0


def _tokens(tool: Tool) -> int:
    return _PER_TOOL + estimate_tokens(json.dumps([tool.name, tool.description, tool.parameters], ensure_ascii=False))
