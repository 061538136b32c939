"""Writes messages for Chat Completions."""

from __future__ import annotations

from collections.abc import Sequence

from agent_pipeline import Media, Reasoning, Role, Text, ToolCall
from agent_pipeline.kit.vendor import FittedPart, FittedResult, Json, as_url, is_image, to_json


def write(role: Role, parts: Sequence[FittedPart], beside_calls: Json | None = None) -> list[Json]:
    if role == "tool":
        return [
            {"role": role, "tool_call_id": r.call_id, "content": r.content}
            for r in parts
            if isinstance(r, FittedResult)
        ]
    if role == "assistant":
        return [_assistant(parts, beside_calls or {})]
    texts = [part.text for part in parts if isinstance(part, Text)]
    if len(texts) == len(parts):  # Not every server takes a list.
        return [{"role": role, "content": "\n".join(texts)}]
    return [{"role": role, "content": [_content(part) for part in parts if isinstance(part, Text | Media)]}]


def _content(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if is_image(part):
        return {"type": "image_url", "image_url": {"url": as_url(part)}}
    if part.media_type == "application/pdf":
        return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": as_url(part)}}
    audio = {"data": part.base64, "format": "wav" if part.media_type == "audio/wav" else "mp3"}
    return {"type": "input_audio", "input_audio": audio}


def _assistant(parts: Sequence[FittedPart], beside_calls: Json) -> Json:
    text = "".join([part.text for part in parts if isinstance(part, Text)])
    message: Json = {"role": "assistant", "content": text or None}
    if calls := [_call(part) for part in parts if isinstance(part, ToolCall)]:
        message |= {"tool_calls": calls} | beside_calls
    for part in parts:
        if isinstance(part, Reasoning) and part.vendor_data:  # It goes back the way that it came.
            message |= part.vendor_data.get("fields", {})
            if (field := part.vendor_data.get("text_field")) == "content":
                thinking = {"type": "thinking", "thinking": [_content(Text(part.text))]}
                message["content"] = [thinking, _content(Text(text))] if text else [thinking]
            elif field:
                message[field] = part.text
    return message


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": to_json(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function, **(call.vendor_data or {})}
