"""From a task's events to an answer."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2s
from itertools import groupby
from typing import Any
from uuid import uuid4

from a2a import types
from a2a.types import TaskState
from google.protobuf.json_format import MessageToDict

from agent_pipeline import Citation, Media, Message, PendingCall, Text

from ..remote.remote_turn import RemoteTurn
from .approvals import read_pending
from .outcome import OUTCOME, read_charges, read_citations, read_finish_reason
from .parts import IS_INTERIM, IS_RESTART, read_part, read_parts

WAITING = (TaskState.TASK_STATE_INPUT_REQUIRED, TaskState.TASK_STATE_AUTH_REQUIRED)
FAILED = (TaskState.TASK_STATE_FAILED, TaskState.TASK_STATE_REJECTED, TaskState.TASK_STATE_CANCELED)
ENDED = (TaskState.TASK_STATE_COMPLETED, *FAILED)


class TaskReader:
    """The artifacts are the answer, and notes on progress are reasoning.

    Only the first artifact is passed on as it grows, since the pieces of several may arrive in any order.

    Attributes:
        asks_in_words: Whether we made the pending call from a question in words, so the agent does not know its id.
    """

    def __init__(self, turn: RemoteTurn) -> None:
        self.context_id = self.task_id = ""
        self.status = types.TaskStatus()
        self.asks_in_words = False
        self._turn = turn
        # A task that goes on after a question repeats what earlier runs have read.
        self._seen: set[str] = set(turn.conversation.get("seen", ()))
        self._artifacts: dict[str, types.Artifact] = {}
        self._is_live = True
        self._notes: list[types.Message] = []
        self._outcome: dict[str, Any] = {}

    @property
    def is_settled(self) -> bool:
        return self.status.state in (*ENDED, *WAITING)

    @property
    def needs_reply(self) -> bool:
        """Whether the task is on our own server, which does not go on by itself once the caller has authorized."""
        return self.status.state == TaskState.TASK_STATE_AUTH_REQUIRED and bool(self._outcome)

    @property
    def state(self) -> str:
        return TaskState.Name(self.status.state).removeprefix("TASK_STATE_").lower().replace("_", "-")

    @property
    def seen(self) -> list[str]:
        return sorted({*self._seen, _digest(self.status), *map(_digest, self._artifacts.values())})

    def identify(self, event: types.StreamResponse) -> None:
        if kind := event.WhichOneof("payload"):
            payload = getattr(event, kind)
            self.context_id = payload.context_id or self.context_id
            self.task_id = (payload.id if kind == "task" else payload.task_id) or self.task_id

    async def read(self, event: types.StreamResponse) -> None:
        match event.WhichOneof("payload"):
            case "message":
                self.status = types.TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=event.message)
            case "task":
                for artifact in event.task.artifacts:
                    if _digest(artifact) not in self._seen:
                        await self._read_artifact(artifact, append=False)
                await self._read_status(event.task)
                if self.is_settled and not self._notes and event.task.history:
                    self._notes = [m for m in event.task.history[-1:] if m.role == types.Role.ROLE_AGENT]
            case "artifact_update":
                await self._read_artifact(event.artifact_update.artifact, append=event.artifact_update.append)
            case "status_update":
                await self._read_status(event.status_update)

    async def finish(self) -> None:
        """Say the answer, or the question that the task waits on."""
        turn, remark = self._turn, self.status.message
        sections = [_content(artifact) for artifact in self._artifacts.values()]
        if self.status.state == TaskState.TASK_STATE_INPUT_REQUIRED:
            turn.pending = read_pending(remark)
            if not turn.pending:
                sections.append(read_parts(remark.parts))
                self._pose_question(_text(sections[-1]) or _text(_joined(sections)))
        elif self.status.state == TaskState.TASK_STATE_AUTH_REQUIRED:
            turn.pending = read_pending(remark)
        elif self.status.state == TaskState.TASK_STATE_COMPLETED:
            closing = read_parts(remark.parts)
            if answer := _text(_joined(sections)):
                if _text(closing) != answer:  # A remark such as "Done" must not be joined to an answer in JSON.
                    await turn.think(_text(closing))
                closing = [part for part in closing if isinstance(part, Media)]
            elif not closing and not sections and self._notes:
                closing = read_parts(self._notes[-1].parts)
            sections.append(closing)
        ids = {"context_id": self.context_id, "task_id": self.task_id, "state": self.state}
        parts = _cited(_joined(sections), read_citations(self._outcome))
        await turn.say(Message("assistant", parts, metadata={"a2a": ids}))
        turn.charges += read_charges(self._outcome)
        turn.finish_reason = read_finish_reason(self._outcome)

    def _pose_question(self, question: str) -> None:
        """Make it a pending call if somebody can answer. Data without words is for the program, and stays text."""
        is_only_data = {part.WhichOneof("content") for part in self.status.message.parts} == {"data"}
        if self._turn.has_session and not is_only_data:
            self._turn.pending = [PendingCall(f"ask-{uuid4().hex}", "ask", {"question": question}, is_question=True)]
            self.asks_in_words = True

    async def _read_status(self, event: types.Task | types.TaskStatusUpdateEvent) -> None:
        status = event.status
        # Skip a status that an earlier run has read. Without a message or a time, it could be a new one.
        if _digest(status) in self._seen and (status.HasField("message") or status.HasField("timestamp")):
            return
        self.status = status
        if self.is_settled:
            self._outcome = MessageToDict(event.metadata).get(OUTCOME, {})
        elif status.message.parts and status.message not in self._notes[-1:]:
            self._notes = [status.message]
            await self._turn.think(f"{_text(read_parts(status.message.parts))}\n")

    async def _read_artifact(self, artifact: types.Artifact, *, append: bool) -> None:
        known = self._artifacts.setdefault(artifact.artifact_id, types.Artifact(artifact_id=artifact.artifact_id))
        is_first = artifact.artifact_id == next(iter(self._artifacts))
        if append and known.parts:
            news = _text(_content(artifact, previous=known.parts[-1].WhichOneof("content")))
            known.parts.extend(artifact.parts)
            known.metadata.MergeFrom(artifact.metadata)
        else:
            before, text = _text(_content(known)), _text(_content(artifact))
            known.CopyFrom(artifact)
            if is_first and IS_RESTART in artifact.metadata and not text.startswith(before):
                await self._turn.restart()
                before = ""
            self._is_live &= not is_first or text.startswith(before)
            news = text[len(before) :]
        if is_first and self._is_live:
            await self._turn.write(news)
        if is_first and IS_INTERIM in artifact.metadata:
            self._seen.add(_digest(self._artifacts.pop(artifact.artifact_id)))
            await self._turn.say(Message("assistant", _content(known)))


def _content(artifact: types.Artifact, previous: str | None = None) -> list[Text | Media]:
    """Text parts are pieces of one text, but data starts on a line of its own."""
    parts: list[Text | Media] = []
    for part in artifact.parts:
        kind = part.WhichOneof("content")
        if {previous, kind} in ({"data"}, {"data", "text"}):
            parts.append(Text("\n"))
        parts.append(read_part(part))
        previous = kind
    return _joined([parts])


def _joined(sections: Iterable[list[Text | Media]]) -> list[Text | Media]:
    parts: list[Text | Media] = []
    has_text = False
    for section in sections:
        parts += [Text("\n\n"), *section] if has_text and _text(section) else section
        has_text = has_text or bool(_text(section))
    merged: list[Text | Media] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, Text)):
        alike = list(group)
        merged += [Text(_text(alike))] if is_text else alike
    return [part for part in merged if part != Text("")]


def _cited(parts: list[Text | Media], citations: tuple[Citation, ...]) -> list[Text | Media]:
    """The first text gets all citations, since the server does not say which words each is for."""
    first = next((part for part in parts if isinstance(part, Text)), None)
    return [Text(first.text, citations=citations) if first and part is first else part for part in parts]


def _text(parts: Iterable[Text | Media]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def _digest(item: types.Artifact | types.TaskStatus) -> str:
    return blake2s(item.SerializeToString(deterministic=True), digest_size=8).hexdigest()
