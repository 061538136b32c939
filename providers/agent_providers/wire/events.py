"""Server-sent events, by the rules of the HTML standard. All vendors repeat an event's name in its data."""

import codecs
import re

_DATA_FIELDS = (b"data:", codecs.BOM_UTF8 + b"data:")
_ERROR = re.compile(rb'\{\s*"error"')


class EventDecoder:
    """Takes bytes in pieces of any size, and gives the data of each event that they complete."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._unframed: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        if not chunk:
            return []
        if self._after_cr:  # A CRLF may be split between two chunks.
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        # Bytes split only at CR and LF, whereas text would also split at U+2028 inside a JSON string.
        lines = chunk.splitlines()
        rest = [lines.pop()] if lines and not chunk.endswith((b"\n", b"\r")) else []
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished = []
        self._unfinished += rest
        events = []
        for line in lines:
            if not line:
                if data := b"\n".join(self._data):
                    events.append(data.decode(errors="replace"))
                self._data = []
            elif line.startswith(_DATA_FIELDS):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
            elif line[0] in b"{ }":
                events += self._unframed_error(line)
        return events

    def _unframed_error(self, line: bytes) -> list[str]:
        """Gemini breaks off a stream with an error in plain, indented JSON, which the standard would pass over."""
        self._unframed.append(line)
        if line.startswith(b" ") or not line.endswith(b"}"):
            return []
        data, self._unframed = b"".join(self._unframed), []
        return [data.decode(errors="replace")] if _ERROR.match(data) else []

    def close(self) -> list[str]:
        """The last event, where a server leaves out the empty line after it. It may be cut short."""
        self._after_cr = False
        return self.feed(b"\n\n")
