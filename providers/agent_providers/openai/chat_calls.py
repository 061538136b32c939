"""Puts tool calls together from the deltas of a Chat Completions stream."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from agent_pipeline import ToolCall
from agent_pipeline.kit.vendor import Json, new_call_id


@dataclass
class _Call:
    id: str
    index: int | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    signed: Json | None = None

    def is_whole(self) -> bool:
        """Whether the arguments so far are a complete object. The cheap test first keeps this linear."""
        if not self.arguments or not self.arguments[-1].rstrip().endswith("}"):
            return False
        return isinstance(ToolCall.from_json("", "", "".join(self.arguments)).arguments, dict)


class CallAssembler:
    """Servers leave out the index or the id, give all calls one index or id, or repeat the id and the name."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []

    def add(self, delta: Json) -> None:
        function = delta.get("function") or {}
        call_id, index, name = delta.get("id") or "", delta.get("index"), function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        call = self._find(call_id, index, name)
        if call and arguments.lstrip().startswith("{") and call.is_whole():
            if _repeats(call, call_id, name, arguments):
                arguments = name = ""
            elif call.arguments == ["{}"] and not name:  # The empty object was only a placeholder.
                call.arguments = []
        if call is None or _begins_another(call, call_id, name, arguments):
            self._calls.append(call := _Call(call_id, index))
        call.id = call.id or call_id
        if name and name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments:
            call.arguments.append(arguments)
        if signature := delta.get("extra_content"):  # Gemini's.
            call.signed = {"extra_content": signature}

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
            ToolCall.from_json(call.id or new_call_id(), call.name, "".join(call.arguments), call.signed)
            for call in self._calls
            if call.name or call.arguments
        ]


def _repeats(call: _Call, call_id: str, name: str, arguments: str) -> bool:
    """Some gateways end a call by sending it once more, whole. A server without ids may make two equal calls."""
    may_repeat = not name or (name == call.name and ((call_id and call_id == call.id) or len(call.arguments) > 1))
    return may_repeat and ToolCall.from_json("", "", arguments) == ToolCall.from_json("", "", "".join(call.arguments))


def _begins_another(call: _Call, call_id: str, name: str, arguments: str) -> bool:
    if not name or not call.name:
        return False
    is_same_id = bool(call_id) and call_id == call.id
    if name != call.name:
        return bool(call.arguments or arguments.lstrip().startswith("{")) and not (is_same_id and not call.arguments)
    return (arguments.lstrip().startswith("{") or not (is_same_id or arguments)) and call.is_whole()
