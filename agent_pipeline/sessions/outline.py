"""Which of a request's messages a summary may stand for, and where these are in the session.

Providers add messages anywhere and may rewrite others, so the two are matched by counting exchanges from the end.
An exchange is a message together with the tool results that follow it, and is never parted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..chat.run import Run
from ..contexts import ChatContext
from ..messages import Message
from .pairing import last_input


class Summary(NamedTuple):
    """Stands for the conversation's messages before position `end`."""

    text: str = ""
    end: int = 0

    def as_messages(self) -> list[Message]:
        # Not among the instructions, since it retells what tools and users have said.
        return [Message("user", f"[Summary of the conversation so far]\n{self.text}")] if self.text else []


class Outline:
    """A request's messages, told apart into the conversation and what was added to it.

    Attributes:
        pinned: What no summary replaces: added messages, and the input's system messages and last user messages.
    """

    def __init__(self, ctx: ChatContext, run: Run) -> None:
        if journal := run.journal:
            start, own = journal.start, [*journal.messages, *journal.opening]
        else:
            start, own = 0, [*ctx.input, *run.messages] if ctx.input else list(ctx.messages)
        self._positions = [position for position, message in enumerate(own, start) if message.role != "tool"]
        self._end = start + len(own)
        self._exchanges = _exchanges(ctx.messages)

        heads = [exchange[0] for exchange in self._exchanges]
        known = {_identity(message) for message in own if message.role != "tool"}
        added = [head for head in heads if _identity(head) not in known]
        if not known <= set(map(_identity, heads)):  # Rewritten messages look like added ones, and must not pile up.
            added = [head for head in added if head.role == "system"]
        self._added = set(map(id, added))
        self._conversation = [exchange for exchange in self._exchanges if id(exchange[0]) not in self._added]

        first, last = last_input([exchange[0] for exchange in self._conversation])
        input = {_identity(message) for message in ctx.input or own}
        first = max(first, last - max(len(ctx.input), 1))
        self._kept = {id(exchange) for exchange in self._conversation[first:last]}
        self._kept |= {id(e) for e in self._conversation if e[0].role == "system" and _identity(e[0]) in input}
        self._kept |= {id(exchange) for exchange in self._exchanges if id(exchange[0]) in self._added}
        self.pinned = [message for exchange in self._exchanges if id(exchange) in self._kept for message in exchange]

    def is_pinned(self, exchange: list[Message]) -> bool:
        return id(exchange) in self._kept

    def exchanges_after(self, summary: Summary) -> list[list[Message]]:
        """The conversation's exchanges that `summary` does not cover."""
        count = sum(position >= summary.end for position in self._positions)
        return self._conversation[max(len(self._conversation) - count, 0) if summary.end else 0 :]

    def position_of_last(self, count: int) -> int:
        """Where in the session the last `count` exchanges begin."""
        return [*self._positions, self._end][max(len(self._positions) - count, 0)]

    def view(self, summary: Summary) -> list[Message]:
        """The request's messages, with `summary` in the place of those that it covers."""
        shown = self._kept | set(map(id, self.exchanges_after(summary)))
        messages = [message for exchange in self._exchanges if id(exchange) in shown for message in exchange]
        place = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
        return [*messages[:place], *summary.as_messages(), *messages[place:]]


def _exchanges(messages: Sequence[Message]) -> list[list[Message]]:
    exchanges: list[list[Message]] = []
    for message in messages:
        if message.role == "tool" and exchanges:
            exchanges[-1].append(message)
        else:
            exchanges.append([message])
    return exchanges


def _identity(message: Message) -> int:
    """The same for a copy with other metadata."""
    return id(message.parts[0] if message.parts else message)
