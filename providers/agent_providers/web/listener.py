"""Takes a run's updates into the transcript, and notes what the stored messages will not hold."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from agent_pipeline import HeldSession, Message, Progress, Reasoning, Text, ToolCall, ToolResult, Update

from .events import Activity, SharedState
from .stored import RunReport
from .transcript import Transcript

_ABSENT = object()


class RunListener:
    """The `emit` of one run.

    Attributes:
        report: What will be saved beside the conversation.
    """

    def __init__(self, transcript: Transcript, held: HeldSession, shared_keys: Sequence[str]) -> None:
        self._transcript, self._held, self._shared_keys = transcript, held, shared_keys
        self.report = RunReport()
        self._first_position = self._position()
        self._started = dict.fromkeys(transcript.open_calls, time.monotonic())
        self._last_reply: list[str] = []
        self._shared: SharedState | None = None
        self.share_state()

    async def __call__(self, update: Update) -> None:
        part = update.part
        if update.path or update.call_ids or isinstance(part, Progress):
            if data := _activity(update):
                self._transcript.add(Activity({"path": update.path, "callIds": update.call_ids, **data}))
            if isinstance(part, ToolResult):
                self.take_result(ToolResult("/".join([*update.call_ids, part.call_id]), part.content, part.is_error))
        elif isinstance(part, ToolResult):
            self.take_result(part)
        else:
            if update.restarts:
                self._transcript.end_step()
            if isinstance(part, Text):
                self._last_reply.append(part.text)
            elif isinstance(part, ToolCall):
                self._started[part.id], self._last_reply = time.monotonic(), []
                self.report.shown.append((self._position(), Message("assistant", part)))
            self._transcript.add_part(part)

    def take_result(self, result: ToolResult, *, is_timed: bool = True) -> None:
        if (started := self._started.pop(result.call_id, None)) is not None:
            if is_timed:
                self.report.seconds[result.call_id] = round(time.monotonic() - started, 3)
            self.report.shown.append((self._position(), Message("tool", result)))
            self._transcript.add_result(result, self.report.seconds.get(result.call_id))
        self.share_state()

    def share_state(self) -> None:
        if self._shared_keys and (state := shared_state(self._held, self._shared_keys)) != self._shared:
            self._shared = state
            self._transcript.add(state)

    async def save_report(self, session: HeldSession) -> None:
        """Only now is it known which of the streamed calls are in the conversation: some agents save them last."""
        report, stored = self.report, session.messages[max(self._first_position - session.start, 0) :]
        known = {key for message in stored for key in _keys(message)}
        report.shown = [(position, message) for position, message in report.shown if known.isdisjoint(_keys(message))]
        has_answer = stored and stored[-1].role == "assistant" and not stored[-1].tool_calls
        if report.ending.status == "cancelled" and self._last_reply and not has_answer:
            report.shown.append((self._position(), Message("assistant", "".join(self._last_reply))))
        await report.save(session)

    def _position(self) -> int:
        return self._held.start + len(self._held.messages) + len(self._held.opening)


def shared_state(session: HeldSession, keys: Sequence[str]) -> SharedState:
    return SharedState({key: value for key in keys if (value := session.state.get(key, _ABSENT)) is not _ABSENT})


def _keys(message: Message) -> list[tuple[str, str]]:
    ids = [*(call.id for call in message.tool_calls), *(result.call_id for result in message.tool_results)]
    return [(message.role, id) for id in ids]


def _activity(update: Update) -> dict[str, Any] | None:
    match update.part:
        case Text(text) | Reasoning(text) | Progress(text) if text:
            return {"kind": type(update.part).__name__.lower(), "text": text}
        case ToolCall(id, name, arguments):
            return {"kind": "call", "id": id, "name": name, "arguments": arguments}
        case ToolResult() as result:
            return {"kind": "result", "id": result.call_id, "text": result.text, "isError": result.is_error}
    return None
