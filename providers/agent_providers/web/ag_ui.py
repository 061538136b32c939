"""AG-UI 1.0: its requests, its events, and its snapshot of messages."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from ag_ui import core as ag
from pydantic import BaseModel, StrictBool, ValidationError
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException

from agent_pipeline import Answer, Approve, DecisionError, Media, PendingCall, Reasoning, Refuse, Text, ToolCall

from .events import Activity, Ending, Event, Returned, Said, Sent, SharedState
from .page_tools import is_for_page
from .submission import MessageDraft, Submission, TypedDecision, inline_file
from .transcript import Transcript

_IGNORED = ("state", "context", "forwardedProps")
_PARTS: dict[str, Any] = {"image": ag.ImagePart, "audio": ag.AudioPart, "video": ag.VideoPart}
_APPROVAL_FIELDS = {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "editedArgs": {"type": "object"}}


class _ApprovalPayload(BaseModel, alias_generator=to_camel):
    approved: StrictBool
    reason: str | None = None
    edited_args: dict[str, Any] | None = None


class RunRequest:
    def __init__(self, body: dict[str, Any]) -> None:
        self._input = ag.RunAgentInput.model_validate({key: body[key] for key in body if key not in _IGNORED})
        self._resumed = {entry.interrupt_id: entry for entry in self._input.resume or ()}
        self._results = {m.tool_call_id: m for m in self._input.messages if isinstance(m, ag.ToolMessage)}

    def submission(self) -> Submission:
        tail = list(takewhile(lambda message: message.role != "assistant", reversed(self._input.messages)))
        return Submission(
            self._input.thread_id,
            [_draft(message) for message in reversed(tail) if isinstance(message, ag.UserMessage)],
            self._decision,
            [tool.model_dump() for tool in self._input.tools or ()],
            waits_for_decisions=True,
            result_ids={call_id: m.id for call_id, m in self._results.items() if call_id not in self._resumed},
        )

    def _decision(self, call: PendingCall) -> TypedDecision | None:
        if is_for_page(call) and (result := self._results.get(call.id)):
            if not isinstance(result.content, str) and not all(part.type == "text" for part in result.content):
                raise DecisionError(f"The result of the page's tool {call.name} may hold only text.")
            return Refuse(result.error) if result.error else Answer(_text(result.content))
        if (entry := self._resumed.get(call.id)) is None:
            return None
        if entry.status == "cancelled":
            return Refuse()
        if call.is_question:
            return Answer(entry.payload)
        try:
            payload = _ApprovalPayload.model_validate(entry.payload)
        except ValidationError:
            raise DecisionError(f"The payload for {call.id!r} must be {{approved, reason?, editedArgs?}}.") from None
        return Approve(payload.edited_args) if payload.approved else Refuse(payload.reason or "")

    async def stream(self, transcript: Transcript, has_run: bool) -> AsyncIterator[list[dict[str, Any]]]:
        """A request that began no run gets the thread first, and then any run in progress."""
        ids: dict[str, Any] = {"thread_id": self._input.thread_id, "run_id": self._input.run_id}
        is_live, position = transcript.live_from is not None, transcript.live_from or 0
        first: list[ag.BaseEvent] = [ag.RunStartedEvent(**ids, protocol_version=ag.PROTOCOL_VERSION)]
        writer = _EventWriter()
        if not has_run:
            position = _end_of_snapshot(transcript)
            told = transcript.events[:position]
            first.append(ag.MessagesSnapshotEvent(messages=_snapshot(told)))
            first += [ag.StateSnapshotEvent(snapshot=e.values) for e in told if isinstance(e, SharedState)][-1:]
        yield _as_json(first)
        async for events in transcript.follow(position):
            yield _as_json(written for event in events for written in writer.write(event))
        ending = transcript.ending if is_live else Ending("completed", transcript.ending.pending)
        yield _as_json([_last_event(ending, ids)])


def _as_json(events: Iterable[ag.BaseEvent]) -> list[dict[str, Any]]:
    return [event.model_dump(by_alias=True) for event in events]


def _text(content: str | list[Any]) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")


def _draft(message: ag.UserMessage) -> MessageDraft:
    return MessageDraft(message.id, _text(message.content), partial(_parts, message.content))


def _parts(content: str | list[Any]) -> list[str | Media]:
    if isinstance(content, str):
        return [content]
    return [part.text if part.type == "text" else _file(part) for part in content]


def _file(part: Any) -> Media:
    source, name = part.source, part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    if not isinstance(name, str | None):
        raise HTTPException(400, "A file's metadata.filename must be a string.")
    return inline_file(
        f"data:;base64,{source.value}" if source.type == "data" else source.value, source.mime_type, name
    )


def _content(parts: Sequence[object]) -> Any:
    """A string, unless there are files."""
    if not any(isinstance(part, Media) for part in parts):
        return "\n".join(part.text for part in parts if isinstance(part, Text))
    return [_content_part(part) for part in parts if isinstance(part, Text | Media)]


def _content_part(part: Text | Media) -> Any:
    if isinstance(part, Text):
        return ag.TextPart(text=part.text)
    source = (ag.UrlSource if part.url else ag.DataSource)(value=part.url or part.base64, mime_type=part.media_type)
    kind = _PARTS.get(part.media_type.partition("/")[0], ag.DocumentPart)
    return kind(source=source, metadata={"filename": part.name} if part.name else None)


def _arguments(call: ToolCall) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)


def _result_fields(event: Returned) -> dict[str, Any]:
    result = event.result
    metadata = {"isError": True} if result.is_error else None
    return {"tool_call_id": result.call_id, "content": _content(result.parts), "metadata": metadata}


class _EventWriter:
    def __init__(self) -> None:
        self._open: tuple[str, type] | None = None
        self._closing: list[ag.BaseEvent] = []

    def write(self, event: Event) -> Iterator[ag.BaseEvent]:
        kind = (event.step, type(event.part)) if isinstance(event, Said) else None
        is_first = kind != self._open
        if is_first and not isinstance(event, Activity | SharedState):
            yield from self._closing
            self._open, self._closing = kind, []
        match event:
            case Said(step, Text(text)):
                if is_first:
                    self._closing = [ag.TextMessageEndEvent(message_id=step)]
                    yield ag.TextMessageStartEvent(message_id=step, role="assistant")
                yield ag.TextMessageContentEvent(message_id=step, delta=text)
            case Said(step, Reasoning(text)):
                id = f"{step}-reasoning"
                if is_first:
                    self._closing = [ag.ReasoningMessageEndEvent(message_id=id), ag.ReasoningEndEvent(message_id=id)]
                    yield from [ag.ReasoningStartEvent(message_id=id), ag.ReasoningMessageStartEvent(message_id=id)]
                yield ag.ReasoningMessageContentEvent(message_id=id, delta=text)
            case Said(step, ToolCall() as call):
                yield ag.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=call.name, parent_message_id=step)
                yield ag.ToolCallArgsEvent(tool_call_id=call.id, delta=_arguments(call))
                yield ag.ToolCallEndEvent(tool_call_id=call.id)
            case Said(_, Media() as media):  # An assistant's message can hold only text.
                yield ag.CustomEvent(name="file", value=_content_part(media).model_dump(by_alias=True))
            case Returned():
                yield ag.ToolCallResultEvent(message_id=event.id, role="tool", **_result_fields(event))
            case Activity(data):
                yield ag.CustomEvent(name="activity", value=data)
            case SharedState(values):
                yield ag.StateSnapshotEvent(snapshot=values)


def _last_event(ending: Ending, ids: dict[str, Any]) -> ag.BaseEvent:
    usage = [_usage(**ending.usage)] if ending.usage else None
    if ending.status == "failed":
        return ag.RunErrorEvent(message=ending.error or "", usage=usage)
    outcome: Any = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=[call.id for call in ending.pending] or None)
    if interrupts := [_interrupt(call) for call in ending.pending if not is_for_page(call)]:
        outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
    elif ending.status == "cancelled":
        outcome = ag.RunFinishedCancelledOutcome()
    metadata = {"cost": ending.cost, "sources": ending.sources, "author": ending.author} if usage else None
    return ag.RunFinishedEvent(**ids, outcome=outcome, usage=usage, metadata=metadata)


def _usage(input_tokens: int, output_tokens: int, **others: int) -> ag.TokenUsage:
    return ag.TokenUsage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        total_tokens=input_tokens + output_tokens,
        reasoning_tokens=others["reasoning_tokens"],
        cached_input_tokens=others["cached_tokens"],
        cache_write_input_tokens=others["cache_write_tokens"],
    )


def _interrupt(call: PendingCall) -> ag.Interrupt:
    known: dict[str, Any] = {"id": call.id, "tool_call_id": call.id}
    if call.is_question:
        question = call.arguments.get("question") if isinstance(call.arguments, dict) else None
        message = question if isinstance(question, str) else f"{call.name} needs an answer."
        schema = dict(call.schema) if call.schema else None
        return ag.Interrupt(**known, reason="input_required", message=message, response_schema=schema)
    schema = {"type": "object", "properties": _APPROVAL_FIELDS, "required": ["approved"]}
    return ag.Interrupt(**known, reason="tool_call", message=f"Approve {call.name}?", response_schema=schema)


def _end_of_snapshot(transcript: Transcript) -> int:
    """The snapshot ends with the input of the run in progress, which is then streamed from its start.

    A client keeps its own copy of reasoning unless the snapshot has some, and would add the stream's to that copy.
    So the snapshot goes on to the run's first piece of reasoning, if there is one.
    """
    if (start := transcript.live_from) is None:
        return len(transcript.events)
    live = list(enumerate(transcript.events[start:], start + 1))
    reasoned = [end for end, event in live if isinstance(event, Said) and isinstance(event.part, Reasoning)]
    return max([start, *reasoned[:1], *[end for end, event in live if isinstance(event, Sent)]])


def _snapshot(events: Iterable[Event]) -> list[Any]:
    groups: dict[str, list[Any]] = {}  # By id, a message and after it the results of its calls.
    step_of_call: dict[str, str] = {}
    for event in events:
        match event:
            case Sent(id, message):
                groups[id] = [ag.UserMessage(id=id, content=_content(message.parts))]
            case Said(step, Reasoning(text)):
                id = f"{step}-reasoning"
                groups.setdefault(id, [ag.ReasoningMessage(id=id, content="")])[0].content += text
            case Said(step, Text(text)):
                reply = groups.setdefault(step, [ag.AssistantMessage(id=step)])[0]
                reply.content = (reply.content or "") + text
            case Said(step, ToolCall() as call):
                step_of_call[call.id] = step
                reply = groups.setdefault(step, [ag.AssistantMessage(id=step)])[0]
                function = ag.FunctionCall(name=call.name, arguments=_arguments(call))
                reply.tool_calls = [*(reply.tool_calls or ()), ag.ToolCall(id=call.id, function=function)]
            case Returned(id, result):
                groups[step_of_call[result.call_id]].append(ag.ToolMessage(id=id, **_result_fields(event)))
    return [message for group in groups.values() for message in group]
