"""Keeps what a listener has heard in step with what is returned."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence

from ..values.errors import AgentError
from ..values.messages import Message
from ..values.pairing import REPAIR
from ..values.parts import Part, Progress, Reasoning, Text, ToolCall, ToolResult
from ..values.responses import END_OF_TEXT, Emit, Update


class Relay:
    """An `emit` that remembers what has passed. All layers share one until a middleware wraps it."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.sent: list[Part | Progress] = []
        self._settled: tuple[object, ...] = ()

    @staticmethod
    def over(emit: Emit) -> Relay:
        return emit if isinstance(emit, Relay) else Relay(emit)

    def __call__(self, update: Update) -> Awaitable[None]:
        if not (update.call_ids or update.path):  # What comes from within is no part of this agent's response.
            self.sent.append(update.part)
        return self._emit(update)

    def has_settled(self, since: int, messages: Sequence[Message], calls: bool) -> bool:
        """Whether the listener has heard all of `messages`, as it has if a middleware returns what it got."""
        return self._settled == (since, len(self.sent), calls, messages)

    async def settle(self, since: int, messages: Sequence[Message], author: str, *, calls: bool = True) -> None:
        """Emit whatever `messages` hold beyond the parts that were sent from position `since` on."""
        if not self.has_settled(since, messages, calls):
            await self._emit_rest(self.sent[since:], messages, author, calls)
            self._settled = (since, len(self.sent), calls, messages)

    async def _emit_rest(
        self, sent: list[Part | Progress], messages: Sequence[Message], author: str, calls: bool
    ) -> None:
        text = "".join([part.text for part in sent if isinstance(part, Text)])
        if not "".join([message.text for message in messages if message.role == "assistant"]).startswith(text):
            raise AgentError(
                f"{author} returned an answer that differs from the text already streamed. "
                "To rewrite answers, use middleware marked @buffered, or text_filter()."
            )
        heard = {Text: len(text), Reasoning: sum([len(part.text) for part in sent if isinstance(part, Reasoning)])}
        whole = {_identity(part) for part in sent if not isinstance(part, Text | Reasoning)}
        restarts = sum([part is END_OF_TEXT for part in sent])
        for message in messages:
            if REPAIR in message.metadata and (restarts := restarts - 1) < 0 and not heard[Text]:
                await self(Update(END_OF_TEXT, restarts=True))
            if message.role not in ("assistant", "tool"):
                continue
            # Calls come last, as they do live: a call is only announced once the model has finished.
            for part in sorted(message.parts, key=lambda part: isinstance(part, ToolCall)):
                if isinstance(part, Text | Reasoning):
                    kind = Text if isinstance(part, Text) else Reasoning
                    rest, heard[kind] = part.text[heard[kind] :], max(0, heard[kind] - len(part.text))
                    if rest and message.role == "assistant":
                        await self(Update(kind(rest)))
                elif _identity(part) not in whole and (calls or not isinstance(part, ToolCall)):
                    await self(Update(part))


def _identity(part: Part | Progress) -> object:
    if isinstance(part, ToolCall):
        return "call", part.id
    return ("result", part.call_id) if isinstance(part, ToolResult) else part
