"""Reads Chat Completions responses, in the dialects of the servers that speak it."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby

from agent_pipeline import FinishReason, Image, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.kit.vendor import Json, ReportedError, ResponseReader, present

from .chat_calls import CallAssembler
from .platform import citations, token_usage

_FINISH_REASONS: dict[str, FinishReason] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "content_filter",
    "refusal": "refusal",
}
_FAILURES = {"error", "insufficient_system_resource"}


class ChatReader(ResponseReader):
    """A whole body is read as a stream of one event.

    Args:
        wants_one_answer: Whether the request asked for one choice. Some gateways then send its calls as further ones.
    """

    def __init__(self, *, wants_one_answer: bool = True) -> None:
        self._wants_one_answer = wants_one_answer
        self._annotations: list[Json] = []
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._details: list[Json] = []
        self._signature: Json | None = None
        self._images: list[Image] = []
        self._has_choice = False
        self._calls_by_choice: defaultdict[int, CallAssembler] = defaultdict(CallAssembler)
        self._usage: Json = {}

    def read_body(self, body: Json) -> None:
        first, *others = body["choices"]
        for number, choice in enumerate([first, *others]):
            message = choice.get("message") or {} if choice.get("finish_reason") else choice["message"]
            calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
            self.read_event(body | {"choices": [choice | {"index": number, "delta": message | {"tool_calls": calls}}]})

    def read_done(self) -> None:
        self.is_complete, self.is_closed = self._has_choice, True

    def read_event(self, event: Json) -> list[Part]:
        if not self.id:
            self.id, self.model = event.get("id"), event.get("model")
        groq = event.get("x_groq") or {}
        if groq.get("error"):
            raise ReportedError(groq["error"])
        self._usage = event.get("usage") or groq.get("usage") or self._usage
        parts: list[Part] = []
        for choice in event.get("choices") or ():
            number, delta = choice.get("index") or 0, choice.get("delta") or {}
            if not number:
                self._add_delta(delta, parts)
            elif not self._wants_one_answer:
                continue
            for call in delta.get("tool_calls") or ():
                self._calls_by_choice[number].add(call)
            self._has_choice = True
            if reason := choice.get("finish_reason"):
                self._finish(reason, choice)
        return parts

    def _finish(self, reason: str, choice: Json) -> None:
        if reason in _FAILURES:
            raise ReportedError(choice.get("error") or f"The answer ended with the finish reason {reason!r}.")
        self.is_complete = True
        self.finish_reason = self.finish_reason or _FINISH_REASONS.get(reason)

    def _add_delta(self, delta: Json, parts: list[Part]) -> None:
        if reasoning := delta.get(field := "reasoning_content") or delta.get(field := "reasoning"):
            self._add_reasoning(reasoning, field, parts)
        if content := delta.get("content"):
            self._add_content(content, parts)
        if refusal := delta.get("refusal"):
            self.finish_reason = "refusal"
            self._add_content(refusal, parts)
        self._annotations += delta.get("annotations") or ()
        for image in delta.get("images") or ():  # OpenRouter's.
            self._images.append(Image.from_url(image["image_url"]["url"]))
        self._details += delta.get("reasoning_details") or ()  # OpenRouter's signatures.
        self._signature = delta.get("extra_content") or self._signature  # Gemini's.

    def _add_content(self, content: str | list[Json], parts: list[Part]) -> None:
        if isinstance(content, str):
            self._text.append(content)
            parts.append(Text(content))
            return
        for item in content:  # Mistral's form.
            if item.get("type") == "thinking":
                self._add_reasoning("".join(piece.get("text", "") for piece in item["thinking"]), "content", parts)
            elif item.get("type") == "text" and item["text"]:
                self._add_content(item["text"], parts)

    def _add_reasoning(self, text: str, field: str, parts: list[Part]) -> None:
        if text:
            self._reasoning_field = field
            self._reasoning.append(text)
            parts.append(Reasoning(text))

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        if self._details or self._signature or self._reasoning_field:
            fields = present(reasoning_details=_whole_details(self._details) or None, extra_content=self._signature)
            replay = present(text_field=None if self._details else self._reasoning_field, fields=fields or None)
            parts.append(Reasoning("".join(self._reasoning), replay))
        if self._text:
            parts.append(Text("".join(self._text), None, citations(self._annotations) if self._annotations else ()))
        calls: list[ToolCall] = []
        for assembler in self._calls_by_choice.values():
            calls += [call for call in assembler.finished() if call not in calls]
        return [*parts, *self._images, *calls]

    def usage(self) -> Usage:
        usage = self._usage
        read = usage.get("prompt_tokens") or 0
        # Gemini leaves its thinking out of completion_tokens, but not out of the total.
        written = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - read)
        return token_usage(read, written, usage.get("prompt_tokens_details"), usage.get("completion_tokens_details"))


def _whole_details(pieces: list[Json]) -> list[Json]:
    """Text and summaries arrive in pieces, and are signed as a whole."""
    details: list[Json] = []
    for (kind, _), group in groupby(pieces, lambda piece: (piece.get("type"), piece.get("index"))):
        run = list(group)
        if field := {"reasoning.text": "text", "reasoning.summary": "summary"}.get(kind or ""):
            whole = {name: value for piece in run for name, value in piece.items() if value not in (None, "")}
            run = [whole | {field: "".join(piece.get(field) or "" for piece in run)}]
        details += run
    return details
