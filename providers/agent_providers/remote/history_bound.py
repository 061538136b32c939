"""A bound on what callers can put into an agent's history, where that is kept in memory."""

from __future__ import annotations

import sys
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import fields, is_dataclass
from logging import getLogger

from agent_pipeline import AgentError, BaseAgent, InMemoryHistoryProvider

logger = getLogger("agent_pipeline")
_MOST_BYTES = 128 * 2**20


class HistoryBound:
    """The store bounds the number of messages, but a caller's message can be of many megabytes."""

    def __init__(self, agent: BaseAgent) -> None:
        self._agent = agent
        self._measured: OrderedDict[str, tuple[int, int]] = OrderedDict()  # Each session's messages and bytes.
        self._bytes = 0
        self._at_work = Counter[str]()

    @asynccontextmanager
    async def around_run(self, session: str, *, has_input: bool) -> AsyncIterator[None]:
        """Refuse new input for a session that is too large alone. After the run, drop the oldest other sessions."""
        if not isinstance(history := self._agent.history, InMemoryHistoryProvider):
            yield
            return
        if has_input and self._measured.get(session, (0, 0))[1] > _MOST_BYTES:
            raise AgentError(f"This conversation has grown past {_MOST_BYTES >> 20} MB. Start a new one.")
        self._at_work[session] += 1
        try:
            yield
        finally:
            await self._measure(history, session)
            await self._drop_oldest(history)
            self._at_work -= Counter([session])

    async def _measure(self, history: InMemoryHistoryProvider, session: str) -> None:
        messages = await history.get_messages(session)
        count, size = self._measured.pop(session, (0, 0))
        self._bytes -= size
        if count > len(messages):  # The session was deleted meanwhile.
            count = size = 0
        size += _size_in_memory(messages[count:]) + sys.getsizeof(session) * (not count)
        self._measured[session] = len(messages), size
        self._bytes += size

    async def _drop_oldest(self, history: InMemoryHistoryProvider) -> None:
        while self._bytes > _MOST_BYTES:
            if not (oldest := next((each for each in self._measured if each not in self._at_work), None)):
                return
            logger.warning("The server's in-memory history is full and drops a session. SQLite would keep it.")
            self._bytes -= self._measured.pop(oldest)[1]
            await history.delete_session(oldest)


def _size_in_memory(value: object) -> int:
    members: list[object] = []
    if is_dataclass(value):
        members = [getattr(value, field.name) for field in fields(value) if not field.name.startswith("_")]
    elif isinstance(value, Mapping):
        members = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        members = [*value]
    return sys.getsizeof(value) + sum(map(_size_in_memory, members))
