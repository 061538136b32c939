"""The messages of recently loaded sessions, so that a turn decodes only the new ones and a client encodes only those.

Every row is still read, and is its own key, so nothing that another process does can make an entry stale.
"""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_pipeline import Message, Text, ToolResult

from .rows import decode

_MOST_CHARACTERS = 10_000_000
_CHARACTERS_PER_OBJECT = 300  # What a message costs in memory, however short it is.


@dataclass
class _Known:
    loaded: dict[tuple[Any, ...], Message] = field(default_factory=dict)
    saved_since: dict[str, Message] = field(default_factory=dict)
    size: int = 0


class RecentMessages:
    def __init__(self) -> None:
        self._sessions: OrderedDict[str, _Known] = OrderedDict()
        self._size = 0
        self._guard = threading.RLock()

    def decode(self, session: str, rows: Sequence[tuple[Any, ...]]) -> list[Message]:
        """The messages of rows that begin with a position and a text."""
        known = self.forget(session)
        loaded = {
            row: known.loaded.get(row) or _unchanged(known.saved_since.pop(row[1], None)) or decode(row[1])
            for row in rows
        }
        size = sum([len(row[1]) for row in rows]) + len(rows) * _CHARACTERS_PER_OBJECT
        if 0 < size <= _MOST_CHARACTERS:
            with self._guard:
                self.forget(session)  # Another thread may have loaded it meanwhile.
                self._sessions[session] = known = _Known(loaded)
                self._grow(known, size)
        return list(loaded.values())

    def note_saved(self, session: str, text: str, message: Message) -> None:
        """A message that comes back as it was saved need not be decoded by the next turn, nor encoded for its model."""
        if _unchanged(message):
            with self._guard:
                if known := self._sessions.get(session):
                    known.saved_since[text] = message
                    self._grow(known, len(text) + _CHARACTERS_PER_OBJECT)

    def forget(self, session: str) -> _Known:
        with self._guard:
            known = self._sessions.pop(session, None) or _Known()
            self._size -= known.size
        return known

    def _grow(self, known: _Known, size: int) -> None:
        known.size += size
        self._size += size
        while self._size > _MOST_CHARACTERS:
            self.forget(next(iter(self._sessions)))


def _unchanged(message: Message | None) -> Message | None:
    """The message, if it is only text. Anything else may read back differently, or be changed by its holder."""
    if message is None or message.metadata or type(message) is not Message or len(message.parts) != 1:
        return None
    part = message.parts[0]
    if type(part) is Text:
        return None if part.vendor_data is not None or part.citations or type(part.text) is not str else message
    return message if type(part) is ToolResult and type(part.content) is str else None
