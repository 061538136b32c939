"""Reads the Responses API. Deltas are only for the listener: the last event repeats the whole response."""

from __future__ import annotations

from base64 import b64decode

from agent_pipeline import Image, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.kit.vendor import Json, ReportedError, ResponseReader, new_call_id, present

_BETWEEN_SUMMARIES = "\n\n"


class ResponsesReader(ResponseReader):
    def __init__(self) -> None:
        self._streamed: list[str] = []
        self._items: list[Json] = []
        self._parts: list[Part] = []
        self._usage: Json = {}

    def read_event(self, event: Json) -> list[Part]:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta" if event["delta"]:
                self._streamed.append(event["delta"])
                return [Text(event["delta"])]
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" if event["delta"]:
                return [Reasoning(event["delta"])]
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                return [Reasoning(_BETWEEN_SUMMARIES)]
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self.read_body({"output": None, "status": kind.removeprefix("response.")} | event["response"])
                self.is_complete = self.is_closed = True
        return []

    def read_body(self, body: Json) -> None:
        if (status := body.get("status")) not in (None, "completed", "incomplete"):
            raise ReportedError(body.get("error") or f"The response has the status {status!r}.")
        self.id, self.model, self._usage = body.get("id"), body.get("model"), body.get("usage") or {}
        self._parts = [self._part(item) for item in body["output"] or self._items]  # Some gateways do not repeat it.
        streamed = "".join(self._streamed)
        if not "".join(part.text for part in self._parts if isinstance(part, Text)).startswith(streamed):
            # Text that was cut or filtered may be missing from the last event, but the listener has seen it.
            self._parts = [*(part for part in self._parts if not isinstance(part, Text)), Text(streamed)]
        if status == "incomplete":
            is_filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
            self.finish_reason = "content_filter" if is_filtered else "length"

    def _part(self, item: Json) -> Part:
        identity = present(id=item.get("id"), phase=item.get("phase"), namespace=item.get("namespace")) or None
        content = item.get("content") or ()
        match item["type"]:
            case "message":
                if any(piece["type"] == "refusal" for piece in content):
                    self.finish_reason = "refusal"
                return Text("".join(piece.get("text") or piece.get("refusal") or "" for piece in content), identity)
            case "function_call":
                call_id = item.get("call_id") or new_call_id()
                return ToolCall.from_json(call_id, item["name"], item.get("arguments") or "", identity)
            case "reasoning":
                summary, encrypted = item.get("summary") or [], item.get("encrypted_content") or None
                text = _BETWEEN_SUMMARIES.join(piece["text"] for piece in content or summary)
                replay = present(
                    id=item.get("id"), summary=summary, content=content or None, encrypted_content=encrypted
                )
                # An id alone would refer to what the service has not stored.
                return Reasoning(text, {"type": "reasoning"} | replay if encrypted or content else None)
            case "image_generation_call" if item.get("result"):
                return Image(b64decode(item["result"]))
        return Reasoning("", item)  # The work of a tool that the service runs itself.

    def parts(self) -> list[Part]:
        return self._parts

    def usage(self) -> Usage:
        usage = self._usage
        cached = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
        reasoning = (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0
        return Usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0, cached, reasoning)
