"""Catches a small model's most harmful habit: asked about a thing by name, it makes up an id and acts on that."""

import json
import re
from collections.abc import Iterator

from agent_pipeline import ChatContext, Message, ToolResult

_NAMES_AN_ID = re.compile(r"(?:^|[_-])(?:id|ID)$|[a-z]I[dD]$")


def objection(ctx: ChatContext, reply: Message) -> list[Message]:
    """If the reply has an id that stands nowhere in the conversation, an exchange that tells the model so."""
    ids = [
        (call, name, value)
        for call in reply.tool_calls
        if isinstance(call.arguments, dict)
        for name, value in call.arguments.items()
        if _NAMES_AN_ID.search(name) and type(value) in (int, str)
    ]
    known = "\n".join(_texts(ctx)) if ids else ""
    for call, name, value in ids:
        if not re.search(rf"(?<![^\W_]){re.escape(str(value))}(?![^\W_])", known, re.IGNORECASE):
            words = f"Not run: {name} {json.dumps(value)} is a guess. First call a function that lists or finds it."
            return [reply.with_parts([call]), Message("tool", ToolResult(call.id, words, is_error=True))]
    return []


def _texts(ctx: ChatContext) -> Iterator[str]:
    yield ctx.instructions
    for message in ctx.messages:
        yield message.text
        yield from (result.text for result in message.tool_results)
