"""History that lasts as long as the process."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import timedelta
from logging import getLogger
from typing import Any

from ..contracts.forks import at_fork
from ..values.messages import Message
from .history import HistoryProvider, StoredSession
from .records import conversation_in
from .turns import is_taken

logger = getLogger("agent_pipeline")
# A fork takes this too, so that a child gets neither half a write nor a lock that nobody will release.
_guard = threading.Lock()
at_fork(before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_guard.release)


@dataclass
class _Session:
    messages: list[Message] = field(default_factory=list)
    state: Mapping[str, Any] = field(default_factory=dict)
    updated: float = 0


class InMemoryHistoryProvider(HistoryProvider):
    """Keeps sessions in this process.

    Args:
        max_messages: The bound over all sessions. Past it, idle sessions are dropped whole, the oldest first.
    """

    def __init__(self, *, max_messages: int = 100_000) -> None:
        self._max_messages = max_messages
        self._sessions: OrderedDict[str, _Session] = OrderedDict()
        self._count = 0

    async def get_messages(self, session: str) -> Sequence[Message]:
        return conversation_in(self._sessions.get(session, _Session()).messages)

    async def save_messages(self, session: str, messages: Sequence[Message]) -> None:
        # A call's arguments are a dict, and what waits for approval must not change with the caller's copy.
        messages = [deepcopy(message) if message.tool_calls else message for message in messages]
        dropped = 0
        with _guard:
            if messages:
                self._touch(session).messages += messages
                self._count += len(messages)
            while self._count > self._max_messages:
                idle = next((s for s in self._sessions if s != session and not is_taken((self.lock_scope, s))), None)
                if idle is None:
                    break
                self._drop(idle)
                dropped += 1
        for _ in range(dropped):  # Outside the lock, since a handler may be slow or take locks of its own.
            logger.warning("In-memory history is full and drops its oldest session. SQLite would keep it.")

    async def get_session(self, session: str) -> StoredSession:
        kept = self._sessions.get(session, _Session())
        return StoredSession.of(kept.messages, deepcopy(kept.state))

    async def save_state(self, session: str, state: Mapping[str, Any]) -> None:
        with _guard:
            self._touch(session).state = deepcopy(state)

    async def list_sessions(
        self, *, user: str | None = None, idle_for: timedelta | None = None, after: str = "", limit: int | None = None
    ) -> list[str]:
        latest = time.monotonic() - (idle_for or timedelta()).total_seconds()
        with _guard:
            return sorted(
                session
                for session, kept in self._sessions.items()
                if session > after
                and (idle_for is None or kept.updated <= latest)
                and user in (None, StoredSession.of(kept.messages[:1], {}).owner)
            )[: None if limit is None or limit < 0 else limit]

    async def delete_session(self, session: str) -> None:
        async with self.hold_lock(session):
            with _guard:
                self._drop(session)

    @property
    def writes_at_once(self) -> bool:
        return type(self) is InMemoryHistoryProvider  # A subclass may wait for something.

    def _touch(self, session: str) -> _Session:
        kept = self._sessions.setdefault(session, _Session())
        kept.updated = time.monotonic()
        self._sessions.move_to_end(session)
        return kept

    def _drop(self, session: str) -> None:
        self._count -= len(self._sessions.pop(session, _Session()).messages)


def default_history() -> HistoryProvider:
    """The store for an agent that was given none. Handed the context of one that was, it works in that session."""
    history = InMemoryHistoryProvider()
    history.is_default = True
    return history
