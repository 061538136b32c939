"""History that lasts as long as the process."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from logging import getLogger
from typing import Any

from ..messages import Message
from .history import HistoryProvider, StoredSession
from .turns import is_taken

logger = getLogger("agent_pipeline")


class InMemoryHistoryProvider(HistoryProvider):
    """Keeps sessions in this process.

    Args:
        max_messages: The bound over all sessions. Past it, idle sessions are dropped whole, the oldest first.
    """

    def __init__(self, *, max_messages: int = 100_000) -> None:
        self._max_messages = max_messages
        self._messages: OrderedDict[str, list[Message]] = OrderedDict()
        self._states: dict[str, Mapping[str, Any]] = {}
        self._count = 0
        self._guard = threading.Lock()

    async def get_messages(self, session: str) -> Sequence[Message]:
        return list(self._messages.get(session, ()))

    async def save_messages(self, session: str, messages: Sequence[Message]) -> None:
        with self._guard:
            self._messages.setdefault(session, []).extend(messages)
            self._messages.move_to_end(session)
            self._count += len(messages)
            while self._count > self._max_messages:
                idle = next((s for s in self._messages if s != session and not is_taken((id(self), s))), None)
                if idle is None:
                    break
                logger.warning("In-memory history is full and drops its oldest session. SQLite would keep it.")
                self._drop(idle)

    async def get_session(self, session: str) -> StoredSession:
        return StoredSession.of(await self.get_messages(session), self._states.get(session, {}))

    async def save_state(self, session: str, state: Mapping[str, Any]) -> None:
        self._states[session] = state

    def _drop(self, session: str) -> None:
        self._count -= len(self._messages.pop(session, ()))
        self._states.pop(session, None)
