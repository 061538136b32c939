"""Reads what the model writes: text, and then calls in the form that the grammar allows."""

import os
import re

from agent_pipeline import Message, Part, Reasoning, Text, ToolCall

from .prompt import CALL_END, CALL_START

# JSON strings hold no line break, so a tag inside an argument cannot end the call. The token limit can.
_CALL = re.compile(rf'{CALL_START}\n{{"name": "([\w-]+)", "arguments": (.+?)(?:}}\n{CALL_END}|\Z)', re.DOTALL)


class ReplyReader:
    """One reply as it arrives."""

    def __init__(self, *, may_call: bool) -> None:
        self._may_call = may_call
        self._reasoning = self._text = self._held = ""

    def read(self, content: str, reasoning: str = "", *, last: bool = False) -> list[Part]:
        """The parts that can be streamed now. What is a call, or may yet become one, is held back."""
        pending = self._held + content if self._text else (self._held + content).lstrip()
        end = self._end_of_text(pending, last)
        text, self._held = pending[:end], pending[end:]
        self._text += text
        self._reasoning += reasoning
        return _unless_empty(reasoning, text)

    def message(self) -> Message:
        written = dict.fromkeys(_CALL.findall(self._held))  # A small model stutters, and a tool must not run twice.
        calls = [ToolCall.from_json(f"call_{os.urandom(12).hex()}", name, arguments) for name, arguments in written]
        return Message("assistant", [*_unless_empty(self._reasoning, self._text), *calls])

    def _end_of_text(self, pending: str, last: bool) -> int:
        if not self._may_call:
            return len(pending)
        if CALL_START in pending:
            return pending.index(CALL_START)
        start = pending.rfind("<")
        return start if not last and start >= 0 and CALL_START.startswith(pending[start:]) else len(pending)


def _unless_empty(reasoning: str, text: str) -> list[Part]:
    return [part for part in (Reasoning(reasoning), Text(text)) if part.text]
