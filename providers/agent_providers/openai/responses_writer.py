"""Writes messages as the input items of the Responses API."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from agent_pipeline import Media, Reasoning, Role, Text, ToolCall
from agent_pipeline.kit.vendor import FittedPart, FittedResult, Json, as_url, is_image, json_text, present

OFFICE_FILES = {
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "file.docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "file.xlsx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": "file.pptx",
}


def write(role: Role, parts: Sequence[FittedPart]) -> list[Json]:
    if role == "tool":
        return [_output(part) for part in parts if isinstance(part, FittedResult)]
    if role == "assistant":
        return _assistant([part for part in parts if isinstance(part, Text | Reasoning | ToolCall)])
    texts = [part.text for part in parts if isinstance(part, Text)]
    if len(texts) == len(parts):
        return [{"type": "message", "role": role, "content": "\n".join(texts)}]
    return [{"type": "message", "role": role, "content": [_content(p) for p in parts if isinstance(p, Text | Media)]}]


def _output(result: FittedResult) -> Json:
    output = content if isinstance(content := result.content, str) else list(map(_content, content))
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _content(part: Text | Media) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if is_image(part):
        return {"type": "input_image", "image_url": as_url(part), "detail": "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    name = part.name or OFFICE_FILES.get(part.media_type, "file.pdf")
    return {"type": "input_file", "filename": name, "file_data": as_url(part)}


def _assistant(parts: Sequence[Text | Reasoning | ToolCall]) -> list[Json]:
    """Reasoning is refused without the item that followed it, and the reverse. So all go back with ids, or none."""
    parts = [part for part in parts if not isinstance(part, Text) or part.vendor_data or part.text.strip()]
    while parts and isinstance(parts[-1], Reasoning):
        parts = parts[:-1]
    followers = [after for part, after in pairwise(parts) if (part.vendor_data or {}).get("type") == "reasoning"]
    if any(isinstance(part, Reasoning) for part in parts) and all(part.vendor_data for part in followers):
        return list(map(_as_received, parts))
    # DeepSeek takes nothing between the calls of one turn.
    texts = [part for part in parts if isinstance(part, Text)]
    return [*map(_plain_message, texts), *[_call(part) for part in parts if isinstance(part, ToolCall)]]


def _as_received(part: Text | Reasoning | ToolCall) -> Json:
    received = dict(part.vendor_data or {})
    if isinstance(part, Text):
        if not received:
            return _plain_message(part)
        content = [{"type": "output_text", "text": part.text, "annotations": received.pop("annotations", [])}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content} | received
    return _call(part) | received if isinstance(part, ToolCall) else received


def _plain_message(part: Text) -> Json:
    return present(type="message", role="assistant", content=part.text, phase=(part.vendor_data or {}).get("phase"))


def _call(call: ToolCall) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json_text(call.arguments)}
