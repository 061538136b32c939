"""Reads the Messages API."""

from __future__ import annotations

from collections import defaultdict

from agent_pipeline import Citation, FinishReason, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.kit.vendor import (
    PARAGRAPH_BREAK,
    Json,
    ReportedError,
    ResponseReader,
    json_text,
    new_call_id,
    present,
)

_FINISH_REASONS: dict[str, FinishReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "server_timeout": "length",
    "pause_turn": "length",
    "compaction": "length",
    "refusal": "refusal",
}
_PAUSES = ("pause_turn", "compaction")


class MessagesReader(ResponseReader):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)
        self._usage: Json = {}
        self._container: Json | None = None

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
        if _is_hosted_work(block):
            return [PARAGRAPH_BREAK]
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
            case "citations_delta":
                block = self._blocks[index]
                block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            case "compaction_delta":
                self._blocks[index] |= {name: value for name, value in delta.items() if name != "type"}
            case "signature_delta":
                self._blocks[index]["signature"] = delta["signature"]
        return []

    def _conclude(self, state: Json, usage: Json | None) -> None:
        self._usage |= present(**usage or {})
        self._container = state.get("container") or self._container
        if reason := state.get("stop_reason"):
            if reason == "schema_enforcement_failed":
                raise ReportedError("The model's answer did not fit its schema (schema_enforcement_failed).")
            if reason in _PAUSES:
                self.continuation = present(container=self._container and self._container["id"])
            self.is_complete = True
            self.finish_reason = _FINISH_REASONS.get(reason)

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        for index, block in self._blocks.items():
            if self._container and block["type"].endswith("code_execution_tool_result"):
                block = block | {"container": self._container}  # For the next request to name.
            parts.append(_part(block, "".join(self._pieces[index])))
            if _is_hosted_work(block):
                parts.append(PARAGRAPH_BREAK)
        return [part for part in parts if part != Text("")]

    def usage(self) -> Usage:
        usage = self._usage
        cached, cache_writes = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
        read = usage.get("input_tokens", 0) + cache_writes + cached
        thinking = usage.get("output_tokens_details", {}).get("thinking_tokens") or 0
        return Usage(read, usage.get("output_tokens", 0), cached, thinking, cache_writes)


def _is_hosted_work(block: Json) -> bool:
    return bool(block["type"].endswith(("_tool_use", "_tool_result")))


def _citation(cited: Json) -> Citation:
    source = cited.get("source") or ""  # That of a search result may be a URL or any other name.
    url = cited.get("url") or (source if source.startswith(("http://", "https://")) else None)
    return Citation(url, cited.get("title") or cited.get("document_title"), cited.get("cited_text") or None)


def _part(block: Json, text: str) -> Part:
    match block["type"]:
        case "text":
            cited = block.get("citations") or ()
            # Only web citations are sent back. Others name a document by its place in the request, which may change.
            of_the_web = [item for item in cited if item.get("type") == "web_search_result_location"]
            return Text(text, {"citations": of_the_web} if of_the_web else None, tuple(map(_citation, cited)))
        case "thinking":  # It has no signature where the answer was cut off, and cannot go back then.
            signature = block.get("signature")
            return Reasoning(text, {"type": "thinking", "signature": signature} if signature else None)
        case "tool_use":
            arguments = text or json_text(block.get("input") or {})
            return ToolCall.from_json(block.get("id") or new_call_id(), block.get("name") or "", arguments)
    # Redacted thinking, or the work of a tool that the service runs itself.
    return Reasoning("", block | {"input": ToolCall.from_json("", "", text).arguments} if text else block)
