"""Writes messages as the content blocks of the Messages API."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agent_pipeline import Media, Part, Reasoning, Role, Text, ToolCall, ToolResult
from agent_pipeline.kit.vendor import (
    WEB_IMAGES,
    FittedPart,
    FittedResult,
    Json,
    MediaRules,
    MessageRules,
    is_image,
    present,
)

OPENINGS: dict[Role, bytes] = {"user": b'{"role":"user","content":[', "assistant": b'{"role":"assistant","content":['}


def _write(role: Role, parts: Sequence[FittedPart]) -> list[Json]:
    blocks = blocks_of(parts)
    if role == "assistant" and not any(isinstance(part, ToolCall) for part in parts):
        # An answer that was cut may end in thinking, or in a hosted tool that never ran. Either is refused.
        answered = {block.get("tool_use_id") for block in blocks}
        blocks = [block for block in blocks if not block["type"].endswith("_tool_use") or block["id"] in answered]
        while blocks and blocks[-1]["type"].endswith("thinking"):
            blocks.pop()
    return blocks


def blocks_of(parts: Sequence[FittedPart | Part]) -> list[Json]:
    """Blank text is refused, and so is thinking without its signature."""
    return [
        _block(part)
        for part in parts
        if (part.text.strip() if isinstance(part, Text) else not isinstance(part, Reasoning) or part.vendor_data)
        and not isinstance(part, ToolResult)
    ]


def _block(part: FittedPart) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text, **(part.vendor_data or {})}
        case Reasoning():
            block = dict(part.vendor_data or {})
            block.pop("container", None)
            return block | {"thinking": part.text} if block["type"] == "thinking" else block
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case FittedResult():
            content = text if isinstance(text := part.content, str) else _write("tool", part.parts)
            result = {"type": "tool_result", "tool_use_id": part.call_id, "is_error": part.is_error}
            return result | {"content": content or ("The tool failed." if part.is_error else "")}
        case Media():
            data = {"type": "base64", "media_type": part.media_type, "data": part.base64}
            source = {"type": "url", "url": part.url} if part.url else data
            if is_image(part):
                return {"type": "image", "source": source}
            return present(type="document", source=source, title=part.name)


RULES = MessageRules(
    _write,
    MediaRules(
        WEB_IMAGES | {"application/pdf"},
        WEB_IMAGES | {"application/pdf"},
        largest_image=10 * 2**20,
        largest_file=32 * 2**20,
    ),
    call_id=re.compile(r"[A-Za-z0-9_-]{1,64}"),
    argument_name=re.compile(r"[A-Za-z0-9_.-]{1,64}"),
    results_role="user",
    media_in_results=True,
    strict_turns=True,
    text_as_it_is=True,
)
