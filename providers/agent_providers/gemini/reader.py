"""Reads the `generateContent` API, whose events each look like a whole body."""

from __future__ import annotations

from base64 import b64decode

from agent_pipeline import FinishReason, Part, Reasoning, Text, ToolCall, Usage
from agent_pipeline.kit import as_media
from agent_pipeline.kit.vendor import PARAGRAPH_BREAK, Json, ReportedError, ResponseReader, new_call_id, present

from .grounding import Grounding

# The many reasons that are in neither of these all mean that something was blocked.
_FINISH_REASONS: dict[str, FinishReason | None] = {"STOP": None, "MAX_TOKENS": "length", "CONTINUATION": "length"}
_FAILURES = {
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "TOO_MANY_TOOL_CALLS",
    "UNEXPECTED_TOOL_CALL",
}
_HOSTED_WORK = {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}


class ContentReader(ResponseReader):
    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._pieces: list[str] = []  # Of the text or the thought that is still arriving.
        self._is_thought = False
        self._signature: str | None = None
        self._usage: Json = {}
        self._grounding = Grounding()

    def read_body(self, body: Json) -> None:
        if body.keys().isdisjoint({"candidates", "promptFeedback", "usageMetadata"}):
            raise KeyError("candidates")
        self.read_event(body)

    def read_event(self, event: Json) -> list[Part]:
        if not self.id:
            self.id, self.model = event.get("responseId"), event.get("modelVersion")
        self._usage = event.get("usageMetadata") or self._usage
        if not (candidates := event.get("candidates")):
            if (event.get("promptFeedback") or {}).get("blockReason"):
                self.is_complete, self.finish_reason = True, "content_filter"
            return []
        if (candidate := candidates[0]).get("index"):
            return []
        if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
            if reason in _FAILURES:
                raise ReportedError(f"The answer ended with {reason}. {candidate.get('finishMessage', '')}".strip())
            self.is_complete, self.finish_reason = True, _FINISH_REASONS.get(reason, "content_filter")
            if reason == "CONTINUATION" and (token := candidate.get("continuationToken")):
                self.continuation = {"continuationToken": token}
        if grounding := candidate.get("groundingMetadata"):
            self._grounding.add(grounding)
        updates: list[Part] = []
        for part in (candidate.get("content") or {}).get("parts") or ():
            if (text := part.get("text")) is None:
                self._end_text()
                self._parts += [_whole(part)] if part else []
                if not _HOSTED_WORK.isdisjoint(part):
                    self._parts.append(PARAGRAPH_BREAK)
                    updates.append(PARAGRAPH_BREAK)
                continue
            is_thought, signature = bool(part.get("thought")), part.get("thoughtSignature")
            if is_thought != self._is_thought or (signature and self._signature):
                self._end_text()
            self._is_thought, self._signature = is_thought, signature or self._signature
            if text:
                self._pieces.append(text)
                updates.append(Reasoning(text) if is_thought else Text(text))
        return updates

    def _end_text(self) -> None:
        if self._pieces or self._signature:
            signed = present(thought=self._is_thought or None, thoughtSignature=self._signature)
            kind = Reasoning if self._is_thought else Text
            self._parts.append(kind("".join(self._pieces), signed if self._signature else None))
        self._pieces, self._signature = [], None

    def parts(self) -> list[Part]:
        self._end_text()
        return self._grounding.cite_in(self._parts)

    def usage(self) -> Usage:
        count = present(**self._usage).get
        read = count("promptTokenCount", 0) + count("toolUsePromptTokenCount", 0)
        thoughts = count("thoughtsTokenCount", 0)
        return Usage(read, count("candidatesTokenCount", 0) + thoughts, count("cachedContentTokenCount", 0), thoughts)


def _whole(part: Json) -> Part:
    if call := part.get("functionCall"):
        signed = present(thoughtSignature=part.get("thoughtSignature")) or None
        return ToolCall(call.get("id") or new_call_id(), call["name"], call.get("args") or {}, signed)
    if (blob := part.get("inlineData")) and not part.get("thought"):
        return as_media(b64decode(blob["data"], altchars="-_"), blob["mimeType"])
    return Reasoning("", part)  # The work of a tool that the service runs itself.
