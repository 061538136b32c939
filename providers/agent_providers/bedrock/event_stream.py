"""AWS's binary event stream.

A message is its lengths with their checksum, its headers, its payload, and a checksum of all that. botocore reads the
headers. Its `EventStreamBuffer` would do the rest too, but takes three times as long as all our other work on a token.
"""

from __future__ import annotations

import json
import struct
from contextlib import suppress
from functools import lru_cache
from zlib import crc32

import httpx
from botocore.eventstream import EventStreamHeaderParser, ParserError

from agent_pipeline.kit.vendor import json_text

_PRELUDE = struct.Struct(">III")


class EventStreamDecoder:
    """Gives each event as `{"<its type>": <its payload>}`, and a failure as `{"error": ...}`."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[str]:
        buffer, events = self._buffer, []
        buffer += chunk
        while len(buffer) >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(buffer)
            if crc32(buffer[:8]) != checksum:
                raise httpx.DecodingError("an event is damaged")
            if len(buffer) < length:
                break
            message, payload_start = bytes(buffer[:length]), _PRELUDE.size + headers_length
            del buffer[:length]
            if crc32(message[:-4]).to_bytes(4) != message[-4:]:
                raise httpx.DecodingError("an event is damaged")
            headers = _headers(message[_PRELUDE.size : payload_start])
            events.append(_as_json(headers, message[payload_start:-4].decode(errors="replace")))
        return events

    def close(self) -> list[str]:
        return []


@lru_cache(16)  # All events of one type have the same headers.
def _headers(data: bytes) -> dict[str, str]:
    try:
        return dict(EventStreamHeaderParser().parse(data))
    except (ParserError, LookupError, ValueError, struct.error):
        raise httpx.DecodingError("an event's headers are damaged") from None


def _as_json(headers: dict[str, str], payload: str) -> str:
    if kind := headers.get(":event-type"):
        return f'{{"{kind}":{payload or "{}"}}}'
    kind = headers.get(":exception-type") or headers.get(":error-code")
    message = headers.get(":error-message") or payload
    with suppress(ValueError, LookupError, TypeError):
        message = json.loads(payload)["message"]
    return json_text({"error": {"type": kind, "message": f"{message} ({kind})"}})
