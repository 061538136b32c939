"""The leases by which runs in different processes take turns on a session."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from agent_pipeline import SessionError
from agent_pipeline.kit import this_process, uninterrupted

from .holders import is_gone, new_holder

Change: TypeAlias = Callable[..., Awaitable[bool]]
"""See `SQLHistoryProvider._change_lease`."""
Query: TypeAlias = Callable[..., Awaitable[Any]]
"""See `SQLHistoryProvider._query`."""

_HOLDER = "SELECT holder, expires < :now FROM agent_leases WHERE session = :session"
_GRACE_SECONDS = 1


class StoreError(SessionError):
    """The store failed, or the lease was lost. The same run may succeed if it is resumed."""


@dataclass
class Lease:
    """A run's hold on a session. Each use of the database goes in `with lease`, which notes outages."""

    holder: str
    loop: asyncio.AbstractEventLoop
    process: object
    outage: str = ""
    """The error, if the run has waited for the database in vain. It does not wait for the same outage again."""
    next_try: float = 0
    """Until then its writes fail at once, so that those which queued behind that wait do not each add their own."""
    renewal: asyncio.TimerHandle | asyncio.Task[None] | None = None
    """A timer at first, since most runs end before they need the task."""

    def __enter__(self) -> None:
        if self.outage and time.monotonic() < self.next_try:
            raise StoreError(self.outage)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.outage = ""
        elif isinstance(error, StoreError) and isinstance(error.__cause__, TimeoutError):
            self.outage, self.next_try = str(error), time.monotonic() + 1


class Leases:
    """Those that one store holds in this process. Each lasts `seconds` unless it is renewed."""

    def __init__(self, seconds: float) -> None:
        if not seconds > 0:
            raise ValueError(f"lease= takes a number of seconds above 0, not {seconds!r}.")
        self.seconds = float(seconds)
        self._held: dict[str, Lease] = {}

    @asynccontextmanager
    async def hold(self, session: str, change: Change, query: Query) -> AsyncIterator[None]:
        with new_holder() as holder:
            lease = Lease(holder, asyncio.get_running_loop(), this_process())
            values = {"session": session, "holder": holder, "lease": self.seconds}
            try:
                await self._claim(lease, values, change, query)
                self._held[session] = lease
                lease.renewal = lease.loop.call_later(self.seconds / 3, self._begin_renewing, lease, values, change)
                yield
            finally:
                if lease.process == this_process():  # A forked child may leave this block too.
                    self._held.pop(session, None)
                    await self._release(lease, values, change)

    async def _claim(self, lease: Lease, values: dict[str, Any], change: Change, query: Query) -> None:
        """A lease is taken over only once it has stayed expired for a while in which its holder could have renewed it.

        While the server is away, or a long write holds the SQLite file, even the leases of healthy runs expire.
        """
        giving_way = nobody = {"gone": "", "stalled": ""}
        pause, overdue = 0.005, 0.0
        while True:
            with lease:
                if await uninterrupted(change("claim", values | giving_way)):
                    return
                holders = await query(_HOLDER, values, list)
            for holder, is_expired in holders:
                overdue = overdue + pause if is_expired else 0
                if is_gone(holder):
                    giving_way = nobody | {"gone": holder}
                else:
                    giving_way = nobody | {"stalled": holder} if overdue >= _GRACE_SECONDS else nobody
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.25)

    def _begin_renewing(self, lease: Lease, values: dict[str, Any], change: Change) -> None:
        lease.renewal = asyncio.create_task(self._keep_renewing(values, change))

    async def _keep_renewing(self, values: dict[str, Any], change: Change) -> None:
        """On the run's own loop, so that a loop which hangs loses its sessions as a stopped process does."""
        while True:
            try:
                await change("renew", values)
            except StoreError:  # The run learns of it with its next write.
                await asyncio.sleep(_GRACE_SECONDS / 4)
            else:
                await asyncio.sleep(self.seconds / 3)

    async def _release(self, lease: Lease, values: dict[str, Any], change: Change) -> None:
        """A lease that cannot be released runs out by itself."""
        if lease.renewal:
            lease.renewal.cancel()
        if not lease.outage:
            with suppress(StoreError):
                await uninterrupted(change("release", values, patient=False))

    def on(self, session: str) -> Lease | None:
        lease = self._held.get(session)
        if lease is None or lease.process == this_process():
            return lease
        if lease.loop is asyncio.get_running_loop():
            raise StoreError(f"The run on session {session!r} began before a fork, and goes on only in the parent.")
        return None

    def holder(self, session: str) -> str | None:
        lease = self.on(session)
        return lease.holder if lease else None
