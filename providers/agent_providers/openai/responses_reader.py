"""Reads the Responses API. Deltas are only for the listener: the last event repeats the whole response."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Iterable

from agent_pipeline import Image, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.kit.vendor import PARAGRAPH_BREAK, Json, ReportedError, ResponseReader, new_call_id, present

from .platform import citations, token_usage

_BETWEEN_SUMMARIES = "\n\n"


class ResponsesReader(ResponseReader):
    def __init__(self) -> None:
        self._streamed: list[list[str]] = []  # The pieces of each message.
        self._output_index: object = None
        self._items: list[Json] = []
        self._parts: list[Part] = []
        self._usage: Json = {}

    def read_event(self, event: Json) -> list[Part]:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta" if event["delta"]:
                if self._streamed and event.get("output_index") == self._output_index:
                    self._streamed[-1].append(event["delta"])
                    return [Text(event["delta"])]
                self._output_index = event.get("output_index")
                self._streamed.append([event["delta"]])
                return [PARAGRAPH_BREAK, Text(event["delta"])]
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
        items = body["output"] or self._items  # Some gateways do not repeat it.
        self._parts = [part for item in items for part in self._parts_of(item)]
        streamed = [Text("".join(pieces)) for pieces in self._streamed]
        if not _paragraphs(self._parts).startswith(_paragraphs(streamed)):
            # Text that was cut or filtered may be missing from the last event, but the listener has seen it.
            self._parts = [*(part for part in self._parts if not isinstance(part, Text)), *streamed]
        if status == "incomplete":
            is_filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
            self.finish_reason = "content_filter" if is_filtered else "length"

    def _parts_of(self, item: Json) -> list[Part]:
        if item["type"] != "code_interpreter_call" or not item.get("outputs"):
            return [self._part(item)]
        # A chart belongs to the answer, and would be costly to send back with every later request.
        charts = [output for output in item["outputs"] if output["type"] == "image"]
        work = item | {"outputs": [output for output in item["outputs"] if output not in charts]}
        return [self._part(work), *[Image.from_url(chart["url"]) for chart in charts]]

    def _part(self, item: Json) -> Part:
        identity = present(id=item.get("id"), phase=item.get("phase"), namespace=item.get("namespace")) or None
        content = item.get("content") or ()
        match item["type"]:
            case "message":
                if any(piece["type"] == "refusal" for piece in content):
                    self.finish_reason = "refusal"
                text = "".join(piece.get("text") or piece.get("refusal") or "" for piece in content)
                if annotations := [note for piece in content for note in piece.get("annotations") or ()]:
                    identity = identity and identity | {"annotations": annotations}
                return Text(text, identity, citations(annotations))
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
        return [
            item for part in self._parts for item in ([PARAGRAPH_BREAK, part] if isinstance(part, Text) else [part])
        ]

    def usage(self) -> Usage:
        usage = self._usage
        details = usage.get("input_tokens_details"), usage.get("output_tokens_details")
        return token_usage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0, *details)


def _paragraphs(parts: Iterable[Part]) -> str:
    return "\0".join(part.text for part in parts if isinstance(part, Text) and part.text)
