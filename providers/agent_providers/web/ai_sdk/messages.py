"""A whole thread as UI messages, for a page that is loaded anew."""

from __future__ import annotations

from typing import Any

from agent_pipeline import Media, Text
from agent_pipeline.kit.vendor import as_url

from ..events import Ending, Sent, answer_id
from ..transcript import Transcript
from .stream import AnswerWriter, Chunk


def ui_messages(transcript: Transcript) -> list[dict[str, Any]]:
    """The thread as a client would hold it after all its streams."""
    messages: list[dict[str, Any]] = []
    writer, answer = AnswerWriter(), _UIAnswer("start")
    for event in transcript.events:
        if isinstance(event, Sent):
            parts = [_user_part(part) for part in event.message.parts if isinstance(part, Text | Media)]
            messages += [answer.message, {"id": event.id, "role": "user", "parts": parts}]
            writer, answer = AnswerWriter(), _UIAnswer(event.id)
        for chunk in writer.write(event):
            answer.take(chunk)
        if isinstance(event, Ending):
            answer.message["metadata"] = writer.metadata(event)
    if not transcript.is_closed:
        answer.message["metadata"]["status"] = "running"
    return [message for message in (*messages, answer.message) if message["parts"]]


def _user_part(part: Text | Media) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    named = {"filename": part.name} if part.name else {}
    return {"type": "file", "url": as_url(part), "mediaType": part.media_type, **named}


class _UIAnswer:
    """Puts an assistant's message together from chunks, as the AI SDK's client does."""

    def __init__(self, message_id: str) -> None:
        self._parts: list[dict[str, Any]] = []
        self._by_id: dict[str, dict[str, Any]] = {}
        self.message: Chunk = {"id": answer_id(message_id), "role": "assistant", "metadata": {}, "parts": self._parts}

    def take(self, chunk: Chunk) -> None:
        kind, key = chunk["type"], chunk.get("toolCallId") or chunk.get("approvalId") or chunk.get("id", "")
        part = self._by_id.get(key, {})
        fields = {name: value for name, value in chunk.items() if name not in ("type", "approvalId")}
        match kind:
            case "start-step":
                self._parts.append({"type": "step-start"})
            case "file" | "source-url" | "source-document":
                self._parts.append(chunk)
            case "text-start":
                self._add(key, {"type": "text", "text": "", "state": "streaming"})
            case "reasoning-start":
                self._add(key, {"type": "reasoning", "id": key, "text": "", "state": "streaming"})
            case "text-delta" | "reasoning-delta":
                part["text"] += chunk["delta"]
            case "text-end" | "reasoning-end":
                part["state"] = "done"
            case "tool-input-available" if part.get("state") != "input-available":
                state = {"toolCallId": key, "state": "input-available", "input": chunk["input"]}
                self._add(key, {"type": f"tool-{chunk['toolName']}", **state})
            case "tool-approval-request":
                part.update(state="approval-requested", approval={"id": key})
            case "tool-approval-response":
                part.update(state="approval-responded", approval={"id": key, **fields})
            case "tool-output-available" | "tool-output-error" | "tool-output-denied":
                part.pop("output", None)
                part.update(fields, state=kind.removeprefix("tool-"))

    def _add(self, key: str, part: dict[str, Any]) -> None:
        self._parts.append(part)
        self._by_id[key] = part
