"""Writes messages as the parts of Gemini's contents."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Sequence

from agent_pipeline import Media, Reasoning, Role, Text, ToolCall
from agent_pipeline.kit.vendor import FittedPart, FittedResult, Json, MediaRules, MessageRules, present

_USER = b'{"role":"user","parts":['
OPENINGS: dict[Role, bytes] = {"user": _USER, "tool": _USER, "assistant": b'{"role":"model","parts":['}
# Gemini 3 refuses a turn whose first call has no signature. This is Google's stand-in, for calls that others made.
_UNSIGNED = b64encode(b"skip_thought_signature_validator").decode()
_MEDIA = {
    "application/pdf",
    *(f"image/{kind}" for kind in ("png", "jpeg", "webp", "heic", "heif")),
    *(f"audio/{kind}" for kind in ("wav", "mpeg", "aiff", "aac", "ogg", "flac", "mp4", "webm")),
    *(f"video/{kind}" for kind in ("mp4", "mpeg", "quicktime", "webm", "3gpp", "x-flv")),
}


def _write(role: Role, parts: Sequence[FittedPart]) -> list[Json]:
    written = list(map(_part, parts))
    if first_call := next((part for part in written if "functionCall" in part), None):
        first_call.setdefault("thoughtSignature", _UNSIGNED)
    return written


def _part(part: FittedPart) -> Json:
    match part:
        case Text():
            return {"text": part.text, **(part.vendor_data or {})}
        case Reasoning():
            received = dict(part.vendor_data or {})
            is_thought = received.keys() == {"thought", "thoughtSignature"}
            return received | {"text": part.text} if is_thought else received
        case ToolCall():
            call = {"id": part.id, "name": part.name, "args": part.arguments}
            return {"functionCall": call, **(part.vendor_data or {})}
        case FittedResult():
            response = {"error" if part.is_error else "output": part.content}
            return {"functionResponse": {"id": part.call_id, "name": part.name, "response": response}}
        case Media():
            if part.url:
                kind = None if part.media_type == "application/octet-stream" else part.media_type
                return {"fileData": present(fileUri=part.url, mimeType=kind)}
            return {"inlineData": {"mimeType": part.media_type, "data": part.base64}}


RULES = MessageRules(
    _write,
    MediaRules(_MEDIA, _MEDIA | {"text/plain", "text/html", "text/csv"}, 100 * 2**20, 100 * 2**20),
    call_id=re.compile(r".{1,64}"),
    tool_name=re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}"),
    strict_turns=True,
    text_as_it_is=True,
)
