"""Message content, which is recorded only where the environment asks for it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from ..contracts.contexts import ChatContext, ConversationContext
from ..values.messages import Message
from ..values.parts import Media, Part, Text, ToolCall, ToolResult
from ..values.responses import BaseResponse
from .span import SCOPE, Span

_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# `true` is what the variable took before it had modes.
_ON_SPANS = ("span_only", "span_and_event", "true")
_IN_EVENTS = ("event_only", "span_and_event")


def _mode() -> str:
    return os.environ.get(_VARIABLE, "").strip().lower()


def _is_captured_on(span: Span) -> bool:
    return span.is_recording and _mode() in _ON_SPANS


def set_span_content(span: Span, content: Mapping[str, object]) -> None:
    """Put content such as a query on the span, if the environment asks for content. All but strings become JSON."""
    if _is_captured_on(span):
        span.set({name: value if isinstance(value, str) else _as_json(value) for name, value in content.items()})


def capture(span: Span, ctx: ConversationContext, response: BaseResponse | None, *, is_model: bool) -> None:
    in_event = is_model and _mode() in _IN_EVENTS
    if not (in_event or _is_captured_on(span)):
        return
    content: dict[str, Any] = {"gen_ai.input.messages": [_message(message) for message in ctx.messages]}
    if isinstance(ctx, ChatContext) and ctx.instructions:
        content["gen_ai.system_instructions"] = [_part(Text(ctx.instructions))]
    if response:
        reason = {"finish_reason": "tool_call" if response.finish_reason == "tool_calls" else response.finish_reason}
        answers = [message for message in response.messages if message.role == "assistant"]
        content["gen_ai.output.messages"] = [_message(message) | reason for message in answers[-1:]]
    set_span_content(span, content)
    if in_event:
        _emit_event({**span.attributes, **content})


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _emit_event(attributes: Mapping[str, Any]) -> None:
    from opentelemetry._logs import LogRecord, get_logger

    get_logger(SCOPE).emit(LogRecord(event_name="gen_ai.client.inference.operation.details", attributes=attributes))


def _message(message: Message) -> dict[str, Any]:
    return {"role": message.role, "parts": [_part(part) for part in message.parts]}


def _part(part: Part) -> dict[str, Any]:
    if isinstance(part, ToolCall):
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
    if isinstance(part, ToolResult):
        return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
    if isinstance(part, Media):  # Bytes are too large for a span, and a URL may be signed.
        return {"type": type(part).__name__.lower(), "mime_type": part.media_type}
    return {"type": "text" if isinstance(part, Text) else "reasoning", "content": part.text}
