"""Writes messages as the content blocks of the Converse API."""

from __future__ import annotations

import re
from collections.abc import Sequence

from agent_pipeline import Media, Message, Part, Reasoning, Role, Text, ToolCall, ToolResult
from agent_pipeline.kit.vendor import WEB_IMAGES, FittedPart, FittedResult, Json, MediaRules, MessageRules, json_text

_DOCUMENTS = {
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_UNNUMBERED = b'"name":"Document","source":{"bytes":'


def rules_for(maker: str) -> MessageRules:
    """`maker` is the part of a model's id that names it, such as `anthropic`."""
    has_status = maker in ("anthropic", "amazon")  # Other makers' results have no status.

    def write(role: Role, parts: Sequence[FittedPart]) -> list[Json]:
        return [block for part in parts for block in _blocks(part, has_status)]

    # Kimi makes ids such as `functions.get:0` and wants them back, while Claude refuses those.
    call_id = r"[A-Za-z0-9_.:-]{1,64}" if maker.startswith("moonshot") else r"[A-Za-z0-9_-]{1,64}"
    return MessageRules(
        write,
        MediaRules(WEB_IMAGES | _DOCUMENTS.keys(), largest_image=5 * 2**20, largest_file=6 * 2**20),
        call_id=re.compile(call_id),
        tool_name=re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}"),
        argument_name=re.compile(r"[A-Za-z0-9_.-]{1,64}"),
        results_role="user",
        strict_turns=True,
        text_as_it_is=True,
    )


def _blocks(part: FittedPart, has_status: bool) -> list[Json]:
    match part:
        case Text():
            return [{"text": part.text}] if part.text.strip() else []
        case Reasoning():
            received = dict(part.vendor_data or {})
            if "signature" in received:
                return [{"reasoningContent": {"reasoningText": {"text": part.text} | received}}]
            return [received]
        case ToolCall():
            return [{"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}]
        case FittedResult():
            text = f"Error: {part.content}" if part.is_error and not has_status else str(part.content)
            result = {"toolUseId": part.call_id, "content": [{"text": text if text.strip() else "(no output)"}]}
            return [{"toolResult": result | {"status": "error"} if part.is_error and has_status else result}]
        case Media():
            source = {"bytes": part.base64}
            if part.media_type in WEB_IMAGES:
                return [{"image": {"format": part.media_type.removeprefix("image/"), "source": source}}]
            # A document needs a text beside it. Its real name goes there, since `name` takes few characters.
            document = {"format": _DOCUMENTS[part.media_type], "name": "Document", "source": source}
            return [{"text": f"[File {part.name}]" if part.name else "[File]"}, {"document": document}]


def with_numbered_documents(messages: bytes) -> bytes:
    """No two documents of a request may have one name, and a message is encoded without knowing of the others."""
    first, *rest = messages.split(_UNNUMBERED)
    numbered = [_UNNUMBERED.replace(b"Document", b"Document %d" % n) + piece for n, piece in enumerate(rest, 1)]
    return b"".join([first, *numbered]) if rest else messages


def without_tool_blocks(message: Message) -> Message:
    """The message with its calls and results as text. The API takes the blocks only in a request that offers tools."""
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, ToolCall):
            parts.append(Text(f"\n[Called {part.name} with {json_text(part.arguments)} as {part.id}]"))
        elif isinstance(part, ToolResult):
            parts += [Text(f"[{'Error' if part.is_error else 'Result'} of {part.call_id}:]"), *part.parts]
        elif not (isinstance(part, Reasoning) and any(map(_is_tool_block, (part.vendor_data or {}).values()))):
            parts.append(part)
    if tuple(parts) == message.parts:
        return message
    return Message("user" if message.role == "tool" else message.role, parts)


def _is_tool_block(received: object) -> bool:
    return isinstance(received, dict) and ("toolUse" in received or "toolResult" in received)
