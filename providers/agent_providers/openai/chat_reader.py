"""Reads Chat Completions responses, in the dialects of the servers that speak it."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

from agent_pipeline import ChatResponse, Message, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.responses import FinishReason

from ..wire.client import Reader

_FINISH_REASONS: dict[str, FinishReason] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "content_filter",
}


class ChatReader(Reader):
    """A whole body is read as a stream of one event."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls = _Calls()
        self._finish_reason: FinishReason | None = None
        self._usage: dict[str, Any] = {}
        self._first: dict[str, Any] = {}

    def read_body(self, body: dict[str, Any]) -> list[Part]:
        choice = body["choices"][0]
        calls = [call | {"index": i} for i, call in enumerate(choice["message"].get("tool_calls") or ())]
        return self.read_event(body | {"choices": [choice | {"delta": choice["message"] | {"tool_calls": calls}}]})

    def read_event(self, event: dict[str, Any]) -> list[Part]:
        if not self._first and event.get("id"):
            self._first = event
        self._usage = event.get("usage") or event.get("x_groq", {}).get("usage") or self._usage
        if not (choices := event.get("choices")) or choices[0].get("index"):
            return []
        if reason := choices[0].get("finish_reason"):
            self.is_complete = True
            self._finish_reason = self._finish_reason or _FINISH_REASONS.get(reason)
        parts: list[Part] = []
        delta = choices[0].get("delta") or {}
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self._add_reasoning(reasoning, parts)
        if content := delta.get("content"):
            self._add_content(content, parts)
        if refusal := delta.get("refusal"):
            self._finish_reason = "refusal"
            self._add_content(refusal, parts)
        for call in delta.get("tool_calls") or ():
            self._calls.add(call)
        return parts

    def _add_content(self, content: str | list[dict[str, Any]], parts: list[Part]) -> None:
        if isinstance(content, str):
            self._text.append(content)
            parts.append(Text(content))
            return
        for item in content:  # Mistral's form.
            if item.get("type") == "thinking":
                self._add_reasoning("".join(piece.get("text", "") for piece in item["thinking"]), parts)
            elif item.get("type") == "text" and item["text"]:
                self._add_content(item["text"], parts)

    def _add_reasoning(self, text: str, parts: list[Part]) -> None:
        if text:
            self._reasoning.append(text)
            parts.append(Reasoning(text))

    def response(self) -> ChatResponse:
        calls = self._calls.finished()
        parts: list[Part] = [Reasoning("".join(self._reasoning))] if self._reasoning else []
        parts += [Text("".join(self._text))] if self._text else []
        return ChatResponse(
            [Message("assistant", [*parts, *calls])],
            usage=_usage(self._usage),
            finish_reason=self._finish_reason or ("tool_calls" if calls else "stop"),
            model=self._first.get("model"),
            id=self._first.get("id"),
        )


def _usage(usage: dict[str, Any]) -> Usage:
    read = usage.get("prompt_tokens") or 0
    # Gemini leaves its thinking out of completion_tokens, but not out of the total.
    written = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - read)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return Usage(read, written, cached, (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)


@dataclass
class _Call:
    id: str
    index: int | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def is_whole(self) -> bool:
        """Whether the arguments so far are a complete object. The cheap test first keeps this linear."""
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        return isinstance(ToolCall.from_json("", "", "".join(self.arguments)).arguments, dict)


class _Calls:
    """Servers leave out the index or the id, give all calls one index or id, or repeat the id and the name."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []

    def add(self, delta: dict[str, Any]) -> None:
        function = delta.get("function") or {}
        call_id, index, name = delta.get("id") or "", delta.get("index"), function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._find(call_id, index, name)
        if call is None or _begins_another(call, call_id, name, arguments):
            self._calls.append(call := _Call(call_id, index))
        call.id = call.id or call_id
        if name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments:
            call.arguments.append(arguments)

    def _find(self, call_id: str, index: int | None, name: str) -> _Call | None:
        for call in reversed(self._calls):
            same_index = index is None or call.index is None or index == call.index
            # Some servers make up an id for every delta. Without a name, it cannot begin a call.
            if same_index and (not call_id or call.id in ("", call_id)):
                return call
        if not name:
            return next((call for call in reversed(self._calls) if call_id == call.id or index == call.index), None)
        return None

    def finished(self) -> list[ToolCall]:
        return [
            ToolCall.from_json(call.id or f"call_{os.urandom(12).hex()}", call.name, "".join(call.arguments))
            for call in self._calls
            if call.name or call.arguments
        ]


def _begins_another(call: _Call, call_id: str, name: str, arguments: str) -> bool:
    if not name or not call.name:
        return False
    is_same_id = bool(call_id) and call_id == call.id
    if name != call.name:
        return bool(call.arguments or arguments.lstrip().startswith("{")) and not (is_same_id and not call.arguments)
    return (arguments.lstrip().startswith("{") or not (is_same_id or arguments)) and call.is_whole()
