"""Vendors refuse a conversation unless each tool call is followed by its result."""

from __future__ import annotations

from collections.abc import Sequence

from .messages import Message
from .parts import ToolCall, ToolResult

_TOOL_PARTS = (ToolCall, ToolResult)
REPAIR = "output_repair"
"""The key, in a user message's metadata, that marks it as our request to repair an answer."""
FROM_AGENT = "from_agent"
"""The key, in a user message's metadata, that marks it as written by a calling model and not by a person."""


def unknown_outcome(call: ToolCall) -> ToolResult:
    text = "The call was interrupted, and its outcome is unknown: it may or may not have taken effect."
    return ToolResult(call.id, text, is_error=True)


def last_turn(messages: Sequence[Message]) -> tuple[Message | None, dict[str, ToolResult]]:
    """The model's message that the conversation ends in, if it does, and the results that have followed it."""
    results: dict[str, ToolResult] = {}
    for message in reversed(messages):
        if message.role != "tool":
            return (message if message.role == "assistant" else None), results
        results.update((result.call_id, result) for result in message.tool_results)
    return None, results


def last_input(messages: Sequence[Message]) -> tuple[int, int]:
    """Where the user's last messages begin and end."""
    end = len(messages)
    while end and (messages[end - 1].role != "user" or REPAIR in messages[end - 1].metadata):
        end -= 1
    start = end
    while start and messages[start - 1].role == "user":
        start -= 1
    return start, end


def paired(messages: Sequence[Message]) -> Sequence[Message]:
    """Put results right after their calls and in their order, fill in missing ones, and drop those with no call."""
    kinds = {type(part) for message in messages for part in message.parts}
    if not any(issubclass(kind, _TOOL_PARTS) for kind in kinds):
        return messages
    output: list[Message] = []
    places: dict[str, int] = {}
    missing: dict[int, ToolCall] = {}
    for message in messages:
        if message.role != "tool":
            output.append(message)
            for call in message.tool_calls:
                places[call.id] = len(output)
                missing[len(output)] = call
                output.append(message)  # Holds the place.
            continue
        for result in message.tool_results:
            if missing.pop(place := places.get(result.call_id, -1), None):
                output[place] = message if len(message.parts) == 1 else message.with_parts([result])
    for place, call in missing.items():
        output[place] = Message("tool", unknown_outcome(call))
    return output
