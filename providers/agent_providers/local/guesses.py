"""Catches a small model's most harmful habit: asked about a thing by name, it makes up an id and acts on that."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agent_pipeline import ChatContext, Message, Part, Tool, ToolCall, ToolResult

_NAMES_AN_ID = re.compile(r"(?:^|[_-])(?:id|ID)$|[a-z]I[dD]$")
_NAMES_A_LOOK_UP = re.compile(r"(?:^|-)(?i:get|list|find|search|query|look_?up)(?![a-z])")


@dataclass(frozen=True)
class Guess:
    """A call, and the name of its argument whose id stands nowhere in the conversation."""

    call: ToolCall
    name: str
    other_arguments: dict[str, object]

    def objection(self) -> list[Message]:
        """An exchange that only the model sees."""
        words = f"Not run: that {self.name} is a guess. Look it up first, or ask for it."
        return [Message("assistant", self.call), Message("tool", ToolResult(self.call.id, words, is_error=True))]

    def remembered_in(self, part: Part) -> Part:
        """Attach a reminder of this call to a look-up. Without it, the model reports the call as done."""
        if not isinstance(part, ToolCall) or not _NAMES_A_LOOK_UP.search(part.name):
            return part
        others = f" and {json.dumps(self.other_arguments, ensure_ascii=False)}" if self.other_arguments else ""
        note = f"Now call {self.call.name} with the right {self.name} from this result{others}."
        return replace(part, vendor_data={"local": {"note": note}})


def first_guess(ctx: ChatContext, calls: Sequence[ToolCall]) -> Guess | None:
    for call in calls:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        for name, value in arguments.items():
            if _NAMES_AN_ID.search(name) and type(value) in (int, str):
                mention = re.compile(rf"(?<![^\W_]){re.escape(str(value))}(?![^\W_])", re.IGNORECASE)
                if not any(map(mention.search, _texts(ctx))):
                    return Guess(call, name, {key: item for key, item in arguments.items() if key != name})
    return None


def look_ups(tools: Sequence[Tool]) -> list[Tool]:
    """The tools that need no id and, by their names, only read. It is safe to make the model call one."""
    readers = [tool for tool in tools if _NAMES_A_LOOK_UP.search(tool.name)]
    return [tool for tool in readers if not any(map(_NAMES_AN_ID.search, tool.parameters.get("required", ())))]


def notes_on_results(message: Message) -> list[str]:
    """What `Guess.remembered_in` left in the message's calls."""
    return [ours["note"] for call in message.tool_calls if (ours := (call.vendor_data or {}).get("local"))]


def _texts(ctx: ChatContext) -> Iterator[str]:
    yield ctx.instructions
    for message in ctx.messages:
        yield message.text
        yield from (result.text for result in message.tool_results)
