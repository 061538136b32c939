"""The UI message stream: an answer's events as chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from pydantic.alias_generators import to_camel

from agent_pipeline import Media, Reasoning, Text, ToolCall
from agent_pipeline.kit.vendor import as_url

from ..events import Activity, Decided, Ending, Event, Returned, Said, Sent, SharedState, answer_id
from ..transcript import Transcript

Chunk: TypeAlias = dict[str, Any]
_FINISH_REASONS = {"stop": "stop", "length": "length", "content_filter": "content-filter"}


def stream_again(transcript: Transcript) -> AsyncIterator[list[Chunk]]:
    """The whole of the last answer."""
    return stream_answer(transcript, last_sent(transcript, None), 0)


def last_sent(transcript: Transcript, before: int | None) -> str:
    return next((event.id for event in reversed(transcript.events[:before]) if isinstance(event, Sent)), "start")


async def stream_answer(transcript: Transcript, message_id: str, told: int) -> AsyncIterator[list[Chunk]]:
    """The answer to one message, without the transcript's first `told` events, which the client has had."""
    places = (i for i, event in enumerate(transcript.events) if isinstance(event, Sent) and event.id == message_id)
    position = next(places, transcript.live_from or 0)
    writer, is_within = AnswerWriter(), False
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


class AnswerWriter:
    """The chunks for the events of one answer."""

    def __init__(self) -> None:
        self.ending: Ending | None = None
        self._step: str | None = None
        self._is_step_open = False
        self._open_text: Chunk | None = None
        self._calls_of_step: dict[str, ToolCall] = {}
        self._returned: set[str] = set()
        self._asked: set[str] = set()
        self._approved: dict[str, bool] = {}
        self._sources: list[Mapping[str, str]] = []
        self._usage = Counter[str]()
        self._cost: Decimal | None = Decimal()

    def write(self, event: Event) -> Iterator[Chunk]:
        match event:
            case Said():
                yield from self._said(event)
            case Decided(call_id, approved, reason):
                self._approved[call_id] = approved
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
        if result.call_id in self._asked and not self._approved.get(result.call_id):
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
            elif self._approved.pop(call.id, None) and call.id in self._calls_of_step:  # The answer did not fit.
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
