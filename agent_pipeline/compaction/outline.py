"""Which of a request's messages a summary may stand for, and where these are in the session.

Providers add messages anywhere and may rewrite others, so the two are matched by counting exchanges.
An exchange is a message together with the tool results that follow it, and is never parted.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agent_pipeline import ChatContext, Message
from agent_pipeline.kit import last_input


class Summary(NamedTuple):
    """Stands for the conversation's messages before position `end`."""

    text: str = ""
    end: int = 0

    def before(self, messages: Sequence[Message]) -> list[Message]:
        """The summary is a user's message and no instruction, since it retells what tools and users have said."""
        if not self.text:
            return list(messages)
        place = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
        summary = Message("user", f"[Summary of the conversation so far]\n{self.text}")
        return [*messages[:place], summary, *messages[place:]]


@dataclass(eq=False, slots=True)
class Exchange:
    """A message and its tool results. One that `is_pinned` is sent as it is, even where a summary covers it."""

    messages: list[Message]
    is_pinned: bool = False

    @property
    def head(self) -> Message:
        return self.messages[0]


class Outline:
    """A request's messages, told apart into the conversation and what was added to it.

    Attributes:
        pinned: What was added, and of the run's input the system messages and the user's last messages.
    """

    def __init__(self, ctx: ChatContext) -> None:
        if ctx.run and ctx.run.agent:
            start, own = ctx.run.session.start, [*ctx.run.session.messages, *ctx.run.session.opening]
        else:  # A chat client is used without an agent.
            start, own = 0, [*ctx.input, *(ctx.run.messages if ctx.run else ())] if ctx.input else list(ctx.messages)
        self._positions = [position for position, message in enumerate(own, start) if message.role != "tool"]
        self._end = start + len(own)
        self._exchanges = _exchanges(ctx.messages)
        _pin_added(self._exchanges, own)
        self._conversation = [exchange for exchange in self._exchanges if not exchange.is_pinned]
        _pin_input(self._conversation, ctx.input)
        self.pinned = [message for exchange in self._exchanges if exchange.is_pinned for message in exchange.messages]

    def exchanges_after(self, summary: Summary) -> list[Exchange]:
        """Those of the conversation that `summary` does not cover. In doubt, one is shown twice rather than lost."""
        dropped_by_providers = max(len(self._positions) - len(self._conversation), 0)
        return self._conversation[max(bisect_left(self._positions, summary.end) - dropped_by_providers, 0) :]

    def position_of_last(self, count: int) -> int:
        """Where in the session the last `count` exchanges begin."""
        index = max(len(self._positions) - count, 0)
        return self._positions[index] if index < len(self._positions) else self._end

    def view(self, summary: Summary) -> list[Message]:
        """The request's messages, with `summary` in the place of those that it covers."""
        after = set(self.exchanges_after(summary))
        shown = [exchange for exchange in self._exchanges if exchange.is_pinned or exchange in after]
        return summary.before([message for exchange in shown for message in exchange.messages])


def _exchanges(messages: Sequence[Message]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    for message in messages:
        if message.role == "tool" and exchanges:
            exchanges[-1].messages.append(message)
        else:
            exchanges.append(Exchange([message]))
    return exchanges


def _pin_added(exchanges: list[Exchange], own: list[Message]) -> None:
    """Rewritten messages look like added ones, and must not pile up. If there are any, only system messages stay."""
    known = {_identity(message) for message in own if message.role != "tool"}
    is_intact = known <= {_identity(exchange.head) for exchange in exchanges}
    for exchange in exchanges:
        exchange.is_pinned = _identity(exchange.head) not in known and (is_intact or exchange.head.role == "system")


def _pin_input(conversation: list[Exchange], input: Sequence[Message]) -> None:
    first, last = last_input([exchange.head for exchange in conversation])
    for exchange in conversation[max(first, last - max(len(input), 1)) : last]:
        exchange.is_pinned = True
    for exchange in conversation:
        if exchange.head.role == "system" and (not input or any(exchange.head is message for message in input)):
            exchange.is_pinned = True


def _identity(message: Message) -> int:
    """The same for a copy with other metadata."""
    return id(message.parts[0] if message.parts else message)
