"""Writes a held session's steps to its store, in order, and reads back what earlier runs have written."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVarTuple

from ..contracts.cancellation import uninterrupted
from ..handles.session import HeldSession
from ..handles.state import State, commit, has_changes
from ..handles.step_log import KEPT, Path, StepLog
from ..values.messages import Message
from .history import OWNER, HistoryProvider, StoredSession
from .records import as_row, conversation_in, record_in

Arguments = TypeVarTuple("Arguments")
BeforeStep: TypeAlias = Callable[[Path, Sequence[Message]], Awaitable[None]]


class Journal(StepLog):
    """The stored state's `start` is the first row that a run loads, and `skipped` counts the records before it.

    What those records said is kept in the stored state too: the user's `values`, and the kept `threads`.

    Args:
        metadata: Added to each row that is saved.
        before_step: As for `hold_session`.
    """

    is_stored = True

    def __init__(
        self,
        store: HistoryProvider,
        session: str,
        user: str | None,
        stored: StoredSession,
        metadata: Mapping[str, Any] | None = None,
        before_step: BeforeStep | None = None,
    ) -> None:
        self._before_step = before_step
        self._store, self._session, self._user, self._metadata = store, session, user, metadata
        self._rows = list(stored.messages)
        self._notes = dict(stored.state)
        self._is_new = not self._rows and not self._notes.get("start")
        self._writing = asyncio.Lock()
        self._failure: BaseException | None = None
        self.values: dict[str, Any] = dict(self._notes.get("values", ()))
        self._threads: dict[Path, list[Mapping[str, Any]]] = {}
        self._thread_keys: dict[Path, dict[str, None]] = {}
        super().__init__(self.values)
        for record in [*self._notes.get("threads", ()), *[record_in(row) for row in self._rows if not row.parts]]:
            if record:
                self._replay(record)

    def _replay(self, record: Mapping[str, Any]) -> None:
        self.values.update(record.get("values", ()))
        if path := tuple(record.get("thread", ())):
            self._threads.setdefault(path, []).append(record)
            for depth, key in enumerate(path):
                self._thread_keys.setdefault(path[:depth], {})[key] = None

    def session(self) -> HeldSession:
        """The handle on what was loaded."""
        start = self._notes.get("start", 0) - self._notes.get("skipped", 0)
        return HeldSession(conversation_in(self._rows), self._notes, start=start, log=self)

    def read_thread(self, path: Path) -> tuple[list[Message], dict[str, Any]]:
        messages: list[Message] = []
        notes: dict[str, Any] = {}
        for record in self._threads.get(path, ()):
            messages += map(Message.from_dict, record.get("messages", ()))
            notes.update(record.get("notes", ()))
        return messages, notes

    def thread_keys(self, path: Path) -> Sequence[str]:
        return list(self._thread_keys.get(path, ()))

    async def read_before(self, count: int) -> list[Message]:
        return (await self._store.stored_conversation(self._session))[:count]

    async def write_messages(self, path: Path, messages: Sequence[Message], state: State) -> None:
        if messages and self._before_step:
            await self._before_step(path, messages)
        if messages or has_changes(state):
            await self._to_its_end(self._in_order(self._write_step, path, messages, state))

    async def write_notes(self, path: Path, changes: Mapping[str, Any], skip: int | None = None) -> None:
        await self._to_its_end(self._in_order(self._write_notes, path, changes, skip))

    def _to_its_end(self, write: Awaitable[None]) -> Awaitable[None]:
        return write if self._store.writes_at_once else uninterrupted(write)

    async def _in_order(self, write: Callable[[*Arguments], Awaitable[None]], *arguments: *Arguments) -> None:
        """After one write has failed, all later ones fail too. So no tool can swallow the error and leave a gap."""
        async with self._writing:
            if self._failure:
                raise self._failure
            try:
                await write(*arguments)
            except Exception as error:
                self._failure = error
                raise

    def _write_step(self, path: Path, messages: Sequence[Message], state: State) -> Awaitable[None]:
        record: dict[str, Any] = {"values": values} if (values := commit(state)) else {}
        if path:
            record |= {"thread": list(path), "messages": [message.to_dict() for message in messages]}
        return self._append([*(() if path else messages), *([as_row(record)] if record else ())])

    def _write_notes(self, path: Path, changes: Mapping[str, Any], skip: int | None) -> Awaitable[None]:
        if path:
            return self._append([as_row({"thread": list(path), "notes": dict(changes)})])
        self._notes = {**self._notes, **changes, **({} if skip is None else self._skip(skip))}
        return self._store.save_state(self._session, self._notes)

    async def _append(self, rows: list[Message]) -> None:
        if not rows:
            return
        if self._is_new and rows[0].metadata.get(OWNER) != self._user:
            rows[0] = rows[0].with_metadata(**{OWNER: self._user})
        if self._metadata:
            rows = [row.with_metadata(**self._metadata) for row in rows]
        await self._store.save_messages(self._session, rows)
        self._rows += rows
        self._is_new = False

    def _skip(self, position: int) -> dict[str, Any]:
        """The changes to the stored state with which later runs begin at the conversation's message `position`."""
        start, skipped = self._notes.get("start", 0), self._notes.get("skipped", 0)
        threads, count = list(self._notes.get("threads", ())), 0
        while count < len(self._rows) and start + count - skipped < position:
            if (record := record_in(self._rows[count])) is not None:
                skipped += 1
                if "thread" in record and all(key.startswith(KEPT) for key in record["thread"]):
                    threads.append({name: value for name, value in record.items() if name != "values"})
            count += 1
        del self._rows[:count]
        kept = {"skipped": skipped, "threads": threads, "values": dict(self.values)}
        return {"start": start + count} | {name: value for name, value in kept.items() if value}
