"""How many tokens a request takes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from agent_pipeline import ChatContext, Media, Message, Part, Reasoning, Tool, ToolCall, ToolResult

_PER_MESSAGE = 4
_PER_MEDIUM = 1500  # About what vendors charge for a large image.
_CUT = " [...] "


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures against a budget. The size of a message or a tool is computed once."""

    budget: int
    count: Callable[[str], int]

    def frame(self, ctx: ChatContext) -> int:
        """What a request takes without its messages."""
        schema = self.count(json.dumps(ctx.output_format.schema)) if ctx.output_format else 0
        return self.count(ctx.instructions) + schema + sum(tool.encoded(self, self._tool) for tool in ctx.tools)

    def room_left(self, ctx: ChatContext) -> int:
        return self.budget - self.frame(ctx)

    def messages(self, messages: Iterable[Message]) -> int:
        return sum([message.encoded(self, self._message) for message in messages])

    def clip(self, text: str, size: int) -> str:
        """The text, without as much of its middle as it takes to fit `size` tokens."""
        clipped, kept = text, len(text)
        while clipped and (tokens := self.count(clipped)) > size:
            kept = min(kept * size // tokens, kept - 1)
            clipped = text[: kept - kept // 4] + _CUT + text[len(text) - kept // 4 :] if kept > 0 else ""
        return clipped

    def _tool(self, tool: Tool) -> int:
        return _PER_MESSAGE + self.count(json.dumps([tool.name, tool.description, tool.parameters], ensure_ascii=False))

    def _message(self, message: Message) -> int:
        return _PER_MESSAGE + sum(map(self._part, message.parts))

    def _part(self, part: Part) -> int:
        if isinstance(part, ToolCall):
            return self.count(json.dumps([part.id, part.name, part.arguments], ensure_ascii=False))
        if isinstance(part, ToolResult):
            return self.count(part.call_id) + sum(map(self._part, part.parts))
        if isinstance(part, Reasoning) and not part.text and part.vendor_data:  # Such as a hosted search's results.
            return self.count(json.dumps(part.vendor_data, ensure_ascii=False, default=str))
        return _PER_MEDIUM if isinstance(part, Media) else self.count(part.text)
