"""A request of `useChat`, and the part of the stream that answers it."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator
from functools import partial
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, StrictBool
from pydantic.alias_generators import to_camel

from agent_pipeline import Answer, Approve, Media, PendingCall, Refuse

from ..events import Decided
from ..submission import MessageDraft, Submission, TypedDecision, inline_file
from ..transcript import Transcript
from .stream import Chunk, last_sent, stream_answer


class _Approval(BaseModel, alias_generator=to_camel):
    approved: StrictBool | None = None
    reason: str | None = None
    edited_args: dict[str, Any] | None = None


class _UIPart(BaseModel, alias_generator=to_camel):
    type: str
    text: str = ""
    url: str = ""
    media_type: str | None = None
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    approval: _Approval | None = None
    output: Any = None
    error_text: str | None = None
    tool_metadata: Any = None


class _UIMessage(BaseModel):
    id: str
    role: str
    parts: list[_UIPart]


class ChatRequest(BaseModel, alias_generator=to_camel):
    id: str
    messages: list[_UIMessage]
    trigger: str = "submit-message"
    message_id: str | None = None
    tools: Any = None
    resume: bool = False

    def submission(self) -> Submission:
        tail = reversed(list(takewhile(lambda message: message.role != "assistant", reversed(self.messages))))
        drafts = [_draft(message) for message in tail if message.role == "user"]
        calls = {p.tool_call_id: p for message in self.messages if message.role == "assistant" for p in message.parts}
        declared = self.tools.items() if isinstance(self.tools, dict) else ()
        return Submission(
            self.id,
            drafts,
            lambda call: _decision(call, calls[call.id]) if call.id in calls else None,
            [{**tool, "name": name} for name, tool in declared if isinstance(tool, dict)],
            is_rewrite=self.trigger == "regenerate-message" or any(draft.id == self.message_id for draft in drafts),
            resumes=self.resume,
        )

    def stream(self, transcript: Transcript, has_run: bool) -> AsyncIterator[list[Chunk]]:
        """The chunks that the client lacks. It adds them to its last message, if that is the assistant's."""
        events, drafts = transcript.events, self.submission().drafts
        if drafts:
            return stream_answer(transcript, drafts[-1].id, 0)
        if has_run:
            return stream_answer(transcript, last_sent(transcript, transcript.live_from), transcript.live_from or 0)
        # The request's decisions were already spent, perhaps in another tab. Send all that followed them.
        parts = [part for message in self.messages[-1:] for part in message.parts]
        last_step = takewhile(lambda part: part.type != "step-start", reversed(parts))
        unfinished = {part.tool_call_id for part in last_step if part.tool_metadata is None}
        spent = (i for i, event in enumerate(events) if isinstance(event, Decided) and event.call_id in unfinished)
        position = next(spent, sys.maxsize)
        return stream_answer(transcript, last_sent(transcript, position), position)


def _draft(message: _UIMessage) -> MessageDraft:
    return MessageDraft(
        message.id, "".join(p.text for p in message.parts if p.type == "text"), partial(_parts, message)
    )


def _parts(message: _UIMessage) -> list[str | Media]:
    return [
        part.text if part.type == "text" else inline_file(part.url, part.media_type, part.filename)
        for part in message.parts
        if part.type in ("text", "file")
    ]


def _decision(call: PendingCall, part: _UIPart) -> TypedDecision | None:
    """The part's own `input` is never read: arguments change only by `approval.editedArgs`."""
    if call.is_question and part.state == "output-available":
        return Answer(part.output)
    if call.is_question and part.state == "output-error":
        return Refuse(part.error_text or "")
    if part.state != "approval-responded" or not part.approval or part.approval.approved is None:
        return None
    return Approve(part.approval.edited_args) if part.approval.approved else Refuse(part.approval.reason or "")
