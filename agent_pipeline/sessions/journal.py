"""One run's hold on its session."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from copy import deepcopy
from typing import Any

from ..contracts.cancellation import uninterrupted
from ..values.errors import SessionError
from ..values.messages import Message
from ..values.parts import ToolCall
from .approvals import SPENT_IDS_KEPT, Waiting, asked_ids, pending_calls, read_waiting, superseded
from .history import OWNER, HistoryProvider, StoredSession, without_states
from .pairing import last_turn, unknown_outcome


class Journal:
    """Writes a run's steps to the store as they complete.

    Attributes:
        messages: The session's messages from position `start` on, with those that this run has saved.
        opening: What is saved together with the run's first step: its input.
    """

    def __init__(self, store: HistoryProvider, session: str, user: str | None, stored: StoredSession) -> None:
        self.store = store
        self.session = session
        self.messages = list(stored.messages)
        self.state = dict(stored.state)
        self.start: int = stored.state.get("start", 0)
        self.opening: list[Message] = []
        self._user = user
        self._is_new = not stored.messages and not self.start
        self._writing = asyncio.Lock()

    def unanswered(self) -> list[ToolCall]:
        """The calls of the last turn that have no result."""
        turn, results = last_turn(self.messages)
        return [call for call in turn.tool_calls if call.id not in results] if turn else []

    def waiting(self) -> Waiting:
        """Those of them that wait for approval."""
        return read_waiting(self.state, self.unanswered())

    def pending(self) -> list[ToolCall]:
        """What a person is asked about, as copies that can be handed out."""
        return deepcopy(pending_calls(self.unanswered(), self.waiting()))

    def begin_run(self, input: Sequence[Message]) -> list[Message]:
        """Close what the last run left open, and return the history that goes before `input`."""
        waiting = self.waiting()
        closing = [
            Message("tool", superseded(call, waiting[call.id]) if call.id in waiting else unknown_outcome(call))
            for call in self.unanswered()
        ]
        self.opening = [*closing, *input]
        return [*self.messages, *closing]

    async def save(self, messages: Sequence[Message]) -> None:
        """Append a step. A cancellation waits for it, since the step has happened."""
        await uninterrupted(self._append(messages))

    async def update_state(self, **changes: Any) -> None:
        await uninterrupted(self._update(changes))

    async def set_waiting(self, waiting: Waiting) -> None:
        stored = {call_id: suspension and suspension.to_dict() for call_id, suspension in waiting.items()}
        if stored != self.state.get("waiting", {}):
            spent = dict.fromkeys([*self.state.get("spent", ()), *asked_ids(waiting)])
            await self.update_state(waiting=stored, spent=list(spent)[-SPENT_IDS_KEPT:])

    async def _append(self, step: Sequence[Message]) -> None:
        async with self._writing:
            messages = [*self.opening, *step]
            if self._is_new and messages and messages[0].metadata.get(OWNER) != self._user:
                messages[0] = messages[0].with_metadata(**{OWNER: self._user})
            await self.store.save_messages(self.session, messages)
            self.messages += messages
            self.opening, self._is_new = [], False

    async def _update(self, changes: dict[str, Any]) -> None:
        async with self._writing:
            state = self.state | changes
            await self.store.save_state(self.session, state)
            self.state = state


@asynccontextmanager
async def open_journal(
    store: HistoryProvider, session: str, user: str | None, *, whole: bool = False
) -> AsyncIterator[Journal]:
    """Wait for the session's turn, and load it for its rightful user: `whole`, or without what is summarized."""
    async with store.hold(session):
        stored = await store.get_session(session)
        check_owner(stored, session, user)
        journal = Journal(store, session, user, stored)
        if whole and journal.start:
            journal.messages, journal.start = without_states(await store.get_messages(session)), 0
        yield journal


def check_owner(stored: StoredSession, session: str, user: str | None) -> None:
    if stored.owner not in (None, user):
        raise SessionError(f"Session {session!r} belongs to another user. Pass the user= who began it.")
