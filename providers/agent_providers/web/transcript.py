"""Turns a conversation into events, by the same rules for stored messages and for a live run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from agent_pipeline import Message, Part, PendingCall, Reasoning, Text, ToolCall, ToolResult

from .events import Decided, Ending, Event, Returned, Said, Sent, answer_id

_SECONDS_BETWEEN_SIGNS_OF_LIFE = 15
_EVENTS_AT_ONCE = 256


class Transcript:
    """A thread's events. Any number of readers follow it, each at its own pace, and the run waits for none.

    Attributes:
        live_from: The position of the first event of the run in progress, or `None` if this was only read.
        is_closed: Whether no further event will come.
        is_interrupted: Whether the stored thread ends in a run that `resume` can go on with.
        ending: How the last run ended.
        pending: By id, the calls that wait for a person.
        open_calls: By id, the calls without a result.
        inner_calls: The ids of calls that are shown only because they waited. They are within another call.
        digests: For the id of each of the user's messages, the digests of its text as sent and as stored.
        refused: The ids of messages that agent middleware has refused.
    """

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.live_from: int | None = None
        self.is_closed = self.is_interrupted = False
        self.ending = Ending("completed")
        self.pending: dict[str, PendingCall] = {}
        self.open_calls: dict[str, ToolCall] = {}
        self.inner_calls: set[str] = set()
        self.digests: dict[str, set[str]] = {}
        self.refused: set[str] = set()
        self._answer, self._steps, self._is_step_over = answer_id("start"), 0, True
        self._calls_of_step: set[str] = set()
        self._result_ids: dict[str, str] = {}
        self._has_news = asyncio.Event()

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._wake_readers()

    def add_input(self, id: str, message: Message) -> None:
        for call_id in list(self.open_calls):
            self.add_result(ToolResult(call_id, "The user sent a new message before this call ended.", is_error=True))
        self._answer, self._steps = answer_id(id), 0
        self.end_step()
        self.add(Sent(id, message))

    def add_part(self, part: Part) -> None:
        if isinstance(part, ToolResult):
            return self.add_result(part)
        if isinstance(part, Text | Reasoning) and not part.text:
            return None
        if self._is_step_over:
            self._steps, self._is_step_over, self._calls_of_step = self._steps + 1, False, set()
        if isinstance(part, ToolCall):
            self.open_calls[part.id] = part
            self._calls_of_step.add(part.id)
        return self.add(Said(f"{self._answer}-{self._steps}", part))

    def add_decision(self, event: Decided) -> None:
        if self.pending.pop(event.call_id, None):
            if event.message_id:
                self._result_ids[event.call_id] = event.message_id
            self.add(event)

    def add_result(self, result: ToolResult, seconds: float | None = None) -> None:
        """Front ends refuse a result whose call they have not seen, so such a result is left out."""
        if self.open_calls.pop(result.call_id, None):
            self.add_decision(Decided(result.call_id, not result.is_error))  # If it was decided outside this server.
            self.add(Returned(self._result_ids.pop(result.call_id, f"{result.call_id}-result"), result, seconds))
            self.end_step()

    def end_step(self) -> None:
        self._is_step_over = True

    def end_run(self, ending: Ending) -> None:
        """Calls that wait within other calls are shown now. The AI SDK looks for all that wait in the last step."""
        self.pending = {call.id: call for call in ending.pending}
        self._is_step_over = not self._calls_of_step & self.pending.keys()
        for call in ending.pending:
            if call.id not in self.open_calls:
                self.inner_calls.add(call.id)
                self.add_part(call)
        self.ending = ending
        self.end_step()
        self.add(ending)

    def close(self) -> None:
        self.is_closed = True
        self._wake_readers()

    async def follow(self, position: int) -> AsyncIterator[Sequence[Event]]:
        """The events from `position` on, as they come. After a long silence it gives an empty batch."""
        while position < len(self.events) or not self.is_closed:
            if position == len(self.events):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SECONDS_BETWEEN_SIGNS_OF_LIFE):
                        await self._has_news.wait()
            batch = self.events[position : position + _EVENTS_AT_ONCE]
            position += len(batch)
            yield batch

    def _wake_readers(self) -> None:
        self._has_news.set()  # Those who wait are woken, even though it is cleared at once.
        self._has_news.clear()
