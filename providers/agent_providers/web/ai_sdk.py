"""The AI SDK's protocol: requests of `useChat`, the UI message stream, and UI messages."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from decimal import Decimal
from functools import partial
from itertools import takewhile
from typing import Any, TypeAlias

from pydantic import BaseModel, StrictBool
from pydantic.alias_generators import to_camel

from agent_pipeline import Answer, Approve, Media, PendingCall, Reasoning, Refuse, Text, ToolCall
from agent_pipeline.kit.vendor import as_url

from .events import Activity, Ending, Event, Returned, Said, Sent, SharedState, Verdict, answer_id
from .submission import Choice, MessageDraft, Submission, inline_file
from .transcript import Transcript

Chunk: TypeAlias = dict[str, Any]
HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_FINISH_REASONS = {"stop": "stop", "length": "length", "content_filter": "content-filter"}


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
        """What the client lacks. It adds the chunks to its last message, if that is the assistant's."""
        events, drafts = transcript.events, self.submission().drafts
        if drafts:
            return _stream(transcript, drafts[-1].id, 0)
        if has_run:
            return _stream(transcript, _last_sent(transcript, transcript.live_from), transcript.live_from or 0)
        # Its decisions are spent, as by another tab, so it gets all that followed them.
        parts = [part for message in self.messages[-1:] for part in message.parts]
        last_step = takewhile(lambda part: part.type != "step-start", reversed(parts))
        unfinished = {part.tool_call_id for part in last_step if part.tool_metadata is None}
        spent = (i for i, event in enumerate(events) if isinstance(event, Verdict) and event.call_id in unfinished)
        position = next(spent, sys.maxsize)
        return _stream(transcript, _last_sent(transcript, position), position)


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


def _decision(call: PendingCall, part: _UIPart) -> Choice | None:
    """The part's own `input` is never read: arguments change only by `approval.editedArgs`."""
    if call.is_question and part.state == "output-available":
        return Answer(part.output)
    if call.is_question and part.state == "output-error":
        return Refuse(part.error_text or "")
    if part.state != "approval-responded" or not part.approval or part.approval.approved is None:
        return None
    return Approve(part.approval.edited_args) if part.approval.approved else Refuse(part.approval.reason or "")


def stream_again(transcript: Transcript) -> AsyncIterator[list[Chunk]]:
    """The whole of the last answer."""
    return _stream(transcript, _last_sent(transcript, None), 0)


def _last_sent(transcript: Transcript, before: int | None) -> str:
    return next((event.id for event in reversed(transcript.events[:before]) if isinstance(event, Sent)), "start")


async def _stream(transcript: Transcript, message_id: str, told: int) -> AsyncIterator[list[Chunk]]:
    """The answer to one message, without the transcript's first `told` events, which the client has had."""
    places = (i for i, event in enumerate(transcript.events) if isinstance(event, Sent) and event.id == message_id)
    position = next(places, transcript.live_from or 0)
    writer, is_within = _AnswerWriter(), False
    yield [{"type": "start", "messageId": answer_id(message_id), "messageMetadata": {"status": "running"}}]
    async for events in transcript.follow(position):
        chunks: list[Chunk] = []
        for event in events:
            is_within = event.id == message_id if isinstance(event, Sent) else is_within
            written = list(writer.write(event)) if is_within else []
            chunks += written if position >= told else []
            position += 1
        yield chunks
    ending = writer.ending or transcript.ending
    last: Chunk = {"type": "finish", "finishReason": _FINISH_REASONS.get(ending.finish_reason, "other")}
    if ending.status == "failed" and told < position:
        last = {"type": "error", "errorText": ending.error}
    elif ending.status == "cancelled":
        last = {"type": "abort"}
    elif ending.pending:
        last["finishReason"] = "tool-calls"
    yield [{"type": "message-metadata", "messageMetadata": writer.metadata(ending)}, last]


class _AnswerWriter:
    """The chunks for the events of one answer."""

    def __init__(self) -> None:
        self.ending: Ending | None = None
        self._step: str | None = None
        self._is_step_open = False
        self._open_text: Chunk | None = None
        self._calls_of_step: dict[str, ToolCall] = {}
        self._returned: set[str] = set()
        self._asked: set[str] = set()
        self._verdicts: dict[str, bool] = {}
        self._sources: list[Mapping[str, str]] = []
        self._usage = Counter[str]()
        self._cost: Decimal | None = Decimal()

    def write(self, event: Event) -> Iterator[Chunk]:
        match event:
            case Said():
                yield from self._said(event)
            case Verdict(call_id, approved, reason):
                self._verdicts[call_id] = approved
                if call_id in self._asked:
                    response = {"type": "tool-approval-response", "approvalId": call_id, "approved": approved}
                    yield response | ({"reason": reason} if reason else {})
            case Returned():
                yield from self._result(event)
            case Activity(data):
                yield {"type": "data-activity", "data": data, "transient": True}
            case SharedState(values):
                yield {"type": "data-state", "data": values, "transient": True}
            case Ending():
                yield from self._end(event)

    def metadata(self, ending: Ending) -> dict[str, Any]:
        """Usage and cost are those of all the answer's runs."""
        return {
            "status": ending.status,
            "usage": {to_camel(name): count for name, count in self._usage.items()},
            "cost": f"{self._cost:f}" if self._cost is not None and self._usage else None,
            "author": ending.author,
            "finishReason": ending.finish_reason,
            "error": ending.error,
            "isSaved": ending.is_saved,
            "pending": [{"id": c.id, "isQuestion": c.is_question, "schema": c.schema} for c in ending.pending],
        }

    def _said(self, event: Said) -> Iterator[Chunk]:
        part = event.part
        kind = "text" if isinstance(part, Text) else "reasoning" if isinstance(part, Reasoning) else None
        end = {"type": f"{kind}-end", "id": f"{event.step}-{kind}"}
        if self._open_text != end:
            yield from self._close_text()
        if event.step != self._step:
            yield from self._close_step()
            yield {"type": "start-step"}
            self._is_step_open = True
            self._step, self._calls_of_step = event.step, {}
        if isinstance(part, ToolCall):
            self._calls_of_step[part.id] = part
            yield _input_chunk(part)
        elif isinstance(part, Media):
            yield _file_chunk(part)
        else:
            if not self._open_text:
                self._open_text = end
                yield {"type": f"{kind}-start", "id": end["id"]}
            yield {"type": f"{kind}-delta", "id": end["id"], "delta": part.text}

    def _close_text(self) -> Iterator[Chunk]:
        if self._open_text:
            yield self._open_text
        self._open_text = None

    def _close_step(self) -> Iterator[Chunk]:
        if self._is_step_open:
            yield {"type": "finish-step"}
        self._is_step_open = False

    def _result(self, event: Returned) -> Iterator[Chunk]:
        result = event.result
        self._returned.add(result.call_id)
        known = {"toolCallId": result.call_id, "toolMetadata": {"seconds": event.seconds}}
        if result.call_id in self._asked and not self._verdicts.get(result.call_id):
            yield {"type": "tool-output-denied", "toolCallId": result.call_id}
        elif result.is_error:
            yield {"type": "tool-output-error", **known, "errorText": result.text}
        else:
            yield {"type": "tool-output-available", **known, "output": _output(result.text)}
        yield from [_file_chunk(part) for part in result.parts if isinstance(part, Media)]

    def _end(self, ending: Ending) -> Iterator[Chunk]:
        self.ending = ending
        self._usage.update(ending.usage)
        if ending.usage:
            self._cost = None if self._cost is None or ending.cost is None else self._cost + Decimal(ending.cost)
        yield from self._close_text()
        for source in ending.sources:
            if source not in self._sources:
                self._sources.append(source)
                kind = (
                    {"type": "source-url"}
                    if "url" in source
                    else {"type": "source-document", "mediaType": "text/plain"}
                )
                yield {**kind, "sourceId": str(len(self._sources)), **source}
        for call in ending.pending:
            if not call.is_question:
                self._asked.add(call.id)
                yield {"type": "tool-approval-request", "approvalId": call.id, "toolCallId": call.id}
            elif self._verdicts.pop(call.id, None) and call.id in self._calls_of_step:  # The answer did not fit.
                yield _input_chunk(call)
        # `sendAutomaticallyWhen` sends once each call of the last step has an output or a decision. So a call that
        # waits for one within it needs an output, and a run that is over must not end in a step with calls.
        if ending.pending:
            for call_id in sorted(self._calls_of_step.keys() - self._returned - {c.id for c in ending.pending}):
                yield {"type": "tool-output-available", "toolCallId": call_id, "output": "Waits for a decision."}
        yield from self._close_step()
        if self._calls_of_step and not ending.pending:
            self._calls_of_step = {}
            yield from [{"type": "start-step"}, {"type": "finish-step"}]


def _input_chunk(call: ToolCall) -> Chunk:
    return {"type": "tool-input-available", "toolCallId": call.id, "toolName": call.name, "input": call.arguments}


def _file_chunk(media: Media) -> Chunk:
    """A chunk has no field for the file's name."""
    named = {"providerMetadata": {"agent": {"filename": media.name}}} if media.name else {}
    return {"type": "file", "url": as_url(media), "mediaType": media.media_type, **named}


def _output(text: str) -> Any:
    """An object or a list as JSON values. The store does not tell other values from text."""
    parsed = ToolCall.from_json("", "", f'{{"value": {text}}}').arguments if text.startswith(("{", "[")) else text
    return parsed["value"] if isinstance(parsed, dict) and len(parsed) == 1 else text


def ui_messages(transcript: Transcript) -> list[dict[str, Any]]:
    """The thread as a client would hold it after all its streams."""
    messages: list[dict[str, Any]] = []
    writer, answer = _AnswerWriter(), _UIAnswer("start")
    for event in transcript.events:
        if isinstance(event, Sent):
            parts = [_user_part(part) for part in event.message.parts if isinstance(part, Text | Media)]
            messages += [answer.message, {"id": event.id, "role": "user", "parts": parts}]
            writer, answer = _AnswerWriter(), _UIAnswer(event.id)
        for chunk in writer.write(event):
            answer.take(chunk)
        if isinstance(event, Ending):
            answer.message["metadata"] = writer.metadata(event)
    if not transcript.is_closed:
        answer.message["metadata"]["status"] = "running"
    return [message for message in (*messages, answer.message) if message["parts"]]


def _user_part(part: Text | Media) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    named = {"filename": part.name} if part.name else {}
    return {"type": "file", "url": as_url(part), "mediaType": part.media_type, **named}


class _UIAnswer:
    """Puts an assistant's message together from chunks, as the AI SDK's client does."""

    def __init__(self, message_id: str) -> None:
        self._parts: list[dict[str, Any]] = []
        self._by_id: dict[str, dict[str, Any]] = {}
        self.message: Chunk = {"id": answer_id(message_id), "role": "assistant", "metadata": {}, "parts": self._parts}

    def take(self, chunk: Chunk) -> None:
        kind, key = chunk["type"], chunk.get("toolCallId") or chunk.get("approvalId") or chunk.get("id", "")
        part = self._by_id.get(key, {})
        fields = {name: value for name, value in chunk.items() if name not in ("type", "approvalId")}
        match kind:
            case "start-step":
                self._parts.append({"type": "step-start"})
            case "file" | "source-url" | "source-document":
                self._parts.append(chunk)
            case "text-start":
                self._add(key, {"type": "text", "text": "", "state": "streaming"})
            case "reasoning-start":
                self._add(key, {"type": "reasoning", "id": key, "text": "", "state": "streaming"})
            case "text-delta" | "reasoning-delta":
                part["text"] += chunk["delta"]
            case "text-end" | "reasoning-end":
                part["state"] = "done"
            case "tool-input-available" if part.get("state") != "input-available":
                state = {"toolCallId": key, "state": "input-available", "input": chunk["input"]}
                self._add(key, {"type": f"tool-{chunk['toolName']}", **state})
            case "tool-approval-request":
                part.update(state="approval-requested", approval={"id": key})
            case "tool-approval-response":
                part.update(state="approval-responded", approval={"id": key, **fields})
            case "tool-output-available" | "tool-output-error" | "tool-output-denied":
                part.pop("output", None)
                part.update(fields, state=kind.removeprefix("tool-"))

    def _add(self, key: str, part: dict[str, Any]) -> None:
        self._parts.append(part)
        self._by_id[key] = part
