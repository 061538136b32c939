"""Reads the Messages API."""

from __future__ import annotations

from collections import defaultdict

from agent_pipeline import FinishReason, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.kit.vendor import Json, ResponseReader, json_text, new_call_id, present

_FINISH_REASONS: dict[str, FinishReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}


class MessagesReader(ResponseReader):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)
        self._usage: Json = {}

    def read_body(self, body: Json) -> None:
        self.id, self.model = body.get("id"), body.get("model")
        for index, block in enumerate(body["content"]):
            self._begin(index, block)
        self._conclude(body, body.get("usage"))

    def read_event(self, event: Json) -> list[Part]:
        match event.get("type"):
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "content_block_start":
                return self._begin(event["index"], event["content_block"])
            case "message_start":
                self.read_body({"content": ()} | event["message"])
            case "message_delta":
                self._conclude(event["delta"], event.get("usage"))
            case "message_stop":
                self.is_complete = self.is_closed = True
        return []

    def _begin(self, index: int, block: Json) -> list[Part]:
        self._blocks[index] = block
        return self._extend(index, block | {"type": block["type"] + "_delta"})

    def _extend(self, index: int, delta: Json) -> list[Part]:
        match delta["type"]:
            case "text_delta" if text := delta.get("text"):
                self._pieces[index].append(text)
                return [Text(text)]
            case "thinking_delta" if text := delta.get("thinking"):
                self._pieces[index].append(text)
                return [Reasoning(text)]
            case "input_json_delta":
                self._pieces[index].append(delta["partial_json"])
            case "signature_delta":
                self._blocks[index]["signature"] = delta["signature"]
        return []

    def _conclude(self, state: Json, usage: Json | None) -> None:
        self._usage |= present(**usage or {})
        if reason := state.get("stop_reason"):
            self.is_complete = True
            self.finish_reason = _FINISH_REASONS.get(reason)

    def parts(self) -> list[Part]:
        parts = [_part(block, "".join(self._pieces[index])) for index, block in self._blocks.items()]
        return [part for part in parts if part != Text("")]

    def usage(self) -> Usage:
        usage = self._usage
        cached = usage.get("cache_read_input_tokens", 0)
        read = usage.get("input_tokens", 0) + usage.get("cache_creation_input_tokens", 0) + cached
        thinking = usage.get("output_tokens_details", {}).get("thinking_tokens") or 0
        return Usage(read, usage.get("output_tokens", 0), cached, thinking)


def _part(block: Json, text: str) -> Part:
    match block["type"]:
        case "text":
            return Text(text)
        case "thinking":  # It has no signature where the answer was cut off, and cannot go back then.
            signature = block.get("signature")
            return Reasoning(text, {"type": "thinking", "signature": signature} if signature else None)
        case "tool_use":
            arguments = text or json_text(block.get("input") or {})
            return ToolCall.from_json(block.get("id") or new_call_id(), block.get("name") or "", arguments)
    # Redacted thinking, or the work of a tool that the service runs itself.
    return Reasoning("", block | {"input": ToolCall.from_json("", "", text).arguments} if text else block)
