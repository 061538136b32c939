"""The messages of recently loaded sessions, so that a turn decodes only the new ones and a client encodes only those.

Every row is still read, and is its own key, so nothing that another process does can make an entry stale.
"""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from agent_pipeline import Message

from .rows import decode

Row = tuple[int, str]
_MOST_CHARACTERS = 10_000_000
_CHARACTERS_PER_OBJECT = 300  # What a message costs in memory, however short it is.


class RecentMessages:
    def __init__(self) -> None:
        self._sessions: OrderedDict[str, tuple[dict[Row, Message], int]] = OrderedDict()
        self._size = 0
        self._guard = threading.RLock()

    def decode(self, session: str, rows: Sequence[Row]) -> list[Message]:
        known = self.forget(session)
        messages = {row: known.get(row) or decode(row[1]) for row in rows}
        size = sum([len(text) + _CHARACTERS_PER_OBJECT for _, text in rows])
        if 0 < size <= _MOST_CHARACTERS:
            with self._guard:
                self.forget(session)  # Another thread may have loaded it meanwhile.
                self._sessions[session] = messages, size
                self._size += size
                while self._size > _MOST_CHARACTERS:
                    self.forget(next(iter(self._sessions)))
        return list(messages.values())

    def forget(self, session: str) -> dict[Row, Message]:
        with self._guard:
            messages, size = self._sessions.pop(session, ({}, 0))
            self._size -= size
        return messages
