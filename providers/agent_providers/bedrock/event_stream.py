"""AWS's binary event stream."""

from __future__ import annotations

import json
from contextlib import suppress

import httpx
from botocore.eventstream import EventStreamBuffer, ParserError

from agent_pipeline.kit.vendor import json_text


class EventStreamDecoder:
    """Gives each event as `{"<its type>": <its payload>}`, and a failure as `{"error": ...}`."""

    def __init__(self) -> None:
        self._buffer = EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[str]:
        self._buffer.add_data(chunk)
        try:
            return [_as_json(message.headers, message.payload.decode(errors="replace")) for message in self._buffer]
        except ParserError as error:
            raise httpx.DecodingError(f"an event is damaged ({error})") from None

    def close(self) -> list[str]:
        return []


def _as_json(headers: dict[str, str], payload: str) -> str:
    if kind := headers.get(":event-type"):
        return f'{{"{kind}":{payload or "{}"}}}'
    kind = headers.get(":exception-type") or headers.get(":error-code")
    message = headers.get(":error-message") or payload
    with suppress(ValueError, LookupError, TypeError):
        message = json.loads(payload)["message"]
    return json_text({"error": {"type": kind, "message": f"{message} ({kind})"}})
