"""How long one call waits for a database.

Only time without a sign of life counts, so a long query or a long queue at a healthy database never runs out of it.
"""

from __future__ import annotations

import asyncio
import time
from contextvars import Context, copy_context
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from agent_pipeline.kit import is_caller_cancelled

T = TypeVar("T")
_TICK = 0.2
_SHORTEST_SILENCE = 1.0  # A healthy database may need this long to show that it is alive.
_HURRIED = 0.1  # Enough to replace a stale connection.
# By the loop's id, since the loop itself as a key would keep alive one that is dropped without being closed.
_clocks: WeakValueDictionary[int, _Clock] = WeakValueDictionary()


class SignsOfLife(Protocol):
    def last_sign(self) -> float:
        """When the database was last seen to work, by `time.monotonic`."""

    def ask_for_sign(self) -> None:
        """Begin to find out whether a silent database is only busy."""


class _Clock:
    """Makes the checks of all calls on one loop. Nearly every call ends before the first, and so needs no timer."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.attempts: dict[Patience, asyncio.Future[Any]] = {}
        _clocks[id(loop)] = self
        loop.call_later(_TICK, self._tick, loop, context=Context())

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self.attempts:
            del _clocks[id(loop)]
            return
        loop.call_later(_TICK, self._tick, loop)
        for patience, attempt in self.attempts.items():
            patience._check(attempt)


class Patience:
    """The seconds that a call may lose to an outage, over all of its attempts. It has hardly any once it is cancelled.

    Args:
        patient: False for a call that is not worth waiting out an outage for.
    """

    def __init__(self, database: SignsOfLife, seconds: float, *, patient: bool = True) -> None:
        self._database = database
        self._caller = copy_context()  # It tells whether the caller is cancelled.
        self._seconds = seconds if patient else _HURRIED
        self._lost = 0.0  # To attempts that failed, and the pauses after them.
        self._silence = 0.0  # In the present attempt.
        self._pause = 0.0
        self._counted_to = 0.0

    async def outcome(self, attempt: asyncio.Future[T]) -> T:
        """The result of work on a thread, or a `TimeoutError`."""
        self._counted_to = time.monotonic()
        clock = _clocks.get(id(loop := attempt.get_loop())) or _Clock(loop)
        clock.attempts[self] = attempt
        try:
            return await attempt
        finally:
            del clock.attempts[self]

    async def pause(self) -> None:
        """Wait before another attempt, or raise a `TimeoutError`. The second attempt is always made, and at once."""
        self._count_silence()
        self._lost += self._silence + self._pause
        self._silence = 0
        self._hurry_if_cancelled()
        if self._pause and self._lost >= self._seconds:
            raise TimeoutError
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2 + 0.02, 0.4)

    def _check(self, attempt: asyncio.Future[Any]) -> None:
        if attempt.done():
            return
        has_answered = self._database.last_sign() >= self._counted_to
        self._count_silence()
        if has_answered:
            self._silence = 0
        self._hurry_if_cancelled()
        allowed = max(self._seconds - self._lost, _SHORTEST_SILENCE)
        if self._silence >= allowed:
            attempt.set_exception(TimeoutError())
        elif self._silence >= allowed / 5:
            self._database.ask_for_sign()

    def _count_silence(self) -> None:
        now = time.monotonic()
        # If this process was itself frozen or starved meanwhile, the database is not to blame.
        self._silence += min(now - self._counted_to, 2 * _TICK)
        self._counted_to = now

    def _hurry_if_cancelled(self) -> None:
        if self._seconds > _HURRIED and self._caller.run(is_caller_cancelled):
            self._seconds = _HURRIED
            self._silence = 0  # The database may not have been asked for a sign yet.
