"""Reads the Converse API. A whole body is read as the events that would have streamed it."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections import defaultdict
from dataclasses import dataclass, field

from agent_pipeline import Citation, FinishReason, Image, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.kit.vendor import PARAGRAPH_BREAK, Json, ReportedError, ResponseReader, json_text, present

from .event_stream import EventStreamDecoder

_FINISH_REASONS: dict[str, FinishReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "refusal",
}
_FAILURES = ("malformed_model_output", "malformed_tool_use", "schema_enforcement_failed")


@dataclass
class _Block:
    """One content block as it arrives. `start` is how a call, a result or an image began."""

    start: Json = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)
    data: list[bytes] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)
    is_reasoning: bool = False
    signature: str = ""

    def parts(self) -> list[Part]:
        text = "".join(self.pieces)
        if use := self.start.get("toolUse"):
            call = ToolCall.from_json(use["toolUseId"], use["name"], text)
            if use.get("type") != "server_tool_use":
                return [call]
            return [Reasoning("", {"toolUse": use | {"input": call.arguments}}), PARAGRAPH_BREAK]
        if result := self.start.get("toolResult"):
            return [Reasoning("", {"toolResult": {"content": self.results} | result})]
        if image := self.start.get("image"):
            return [Image(b"".join(self.data), f"image/{image['format']}")]
        if self.data:
            return [Reasoning("", {"reasoningContent": {"redactedContent": b64encode(b"".join(self.data)).decode()}})]
        if self.is_reasoning:  # Models that do not sign their reasoning do not want it back.
            return [Reasoning(text, {"signature": self.signature} if self.signature else None)]
        return [Text(text, None, tuple(self.citations))] if text or self.citations else []


class ConverseReader(ResponseReader):
    def __init__(self) -> None:
        self._blocks: defaultdict[int, _Block] = defaultdict(_Block)
        self._usage: Json = {}

    def stream_decoder(self) -> EventStreamDecoder:
        return EventStreamDecoder()

    def read_event(self, event: Json) -> list[Part]:
        if change := event.get("contentBlockDelta"):
            return _extend(self._blocks[change["contentBlockIndex"]], change["delta"])
        if change := event.get("contentBlockStart"):
            start = self._blocks[change["contentBlockIndex"]].start = change["start"]
            return [PARAGRAPH_BREAK] if start.get("toolUse", {}).get("type") == "server_tool_use" else []
        if stop := event.get("messageStop"):
            self._stop(stop["stopReason"])
        elif metadata := event.get("metadata"):
            self._count(metadata)
            self.is_closed = self.is_complete
        return []

    def read_body(self, body: Json) -> None:
        for index, content in enumerate(body["output"]["message"]["content"]):
            block = self._blocks[index]
            block.start = content
            if use := content.get("toolUse"):
                block.pieces.append(json_text(use.get("input") or {}))
            elif thought := content.get("reasoningContent"):
                _extend(block, {"reasoningContent": thought.get("reasoningText") or thought})
            elif cited := content.get("citationsContent"):
                block.pieces += [piece["text"] for piece in cited.get("content") or ()]
                block.citations += map(_citation, cited.get("citations") or ())
            elif "toolResult" not in content:
                _extend(block, content)
        self._stop(body["stopReason"])
        self._count(body)

    def _stop(self, reason: str) -> None:
        if reason in _FAILURES:
            raise ReportedError(f"The answer ended with {reason}.")
        self.is_complete, self.finish_reason = True, _FINISH_REASONS.get(reason)

    def _count(self, metadata: Json) -> None:
        self._usage = present(**metadata.get("usage") or {})
        if routed := metadata.get("trace", {}).get("promptRouter", {}).get("invokedModelId"):
            self.model = routed.rpartition("/")[2]

    def parts(self) -> list[Part]:
        return [part for block in self._blocks.values() for part in block.parts()]

    def usage(self) -> Usage:
        count = self._usage.get
        cached, cache_writes = count("cacheReadInputTokens", 0), count("cacheWriteInputTokens", 0)
        return Usage(count("inputTokens", 0) + cached + cache_writes, count("outputTokens", 0), cached, 0, cache_writes)


def _extend(block: _Block, delta: Json) -> list[Part]:
    if text := delta.get("text"):
        block.pieces.append(text)
        return [Text(text)]
    if use := delta.get("toolUse"):
        block.pieces.append(use["input"])
    elif thought := delta.get("reasoningContent"):
        block.is_reasoning = True
        block.signature += thought.get("signature") or ""
        if redacted := thought.get("redactedContent"):
            block.data.append(b64decode(redacted))
        if text := thought.get("text"):
            block.pieces.append(text)
            return [Reasoning(text)]
    elif cited := delta.get("citation"):
        block.citations.append(_citation(cited))
    elif image := delta.get("image"):
        block.data.append(b64decode(image["source"]["bytes"]))
    else:
        block.results += delta.get("toolResult") or ()
    return []


def _citation(cited: Json) -> Citation:
    url = cited.get("location", {}).get("web", {}).get("url")
    quote = "".join(piece.get("text", "") for piece in cited.get("sourceContent") or ())
    return Citation(url, cited.get("title"), quote or None)
