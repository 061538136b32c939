"""How long one call waits for a database.

Only time without a sign of life counts, so a long query or a long queue at a healthy database never runs out of it.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from agent_pipeline.kit import is_caller_cancelled

T = TypeVar("T")
_TICK = 0.2
_SHORTEST_SILENCE = 1.0  # A healthy database may need this long to show that it is alive.
_HURRIED = 0.1  # Enough to replace a stale connection.


class Patience:
    """The seconds that a call may lose to an outage, over all of its attempts. It has hardly any once it is cancelled.

    Args:
        patient: False for a call that is not worth waiting out an outage for.
    """

    def __init__(self, seconds: float, *, patient: bool = True) -> None:
        self._seconds = seconds if patient else _HURRIED
        self._lost = 0.0  # To attempts that failed, and the pauses after them.
        self._silence = 0.0  # In the present attempt.
        self._pause = 0.0

    async def outcome(
        self, attempt: asyncio.Future[T], last_sign: Callable[[], float], ask_for_sign: Callable[[], None] | None = None
    ) -> T:
        """The result of work on a thread, or a `TimeoutError`. `last_sign` gives a time of `time.monotonic`."""
        loop, since = attempt.get_loop(), time.monotonic()

        def count_silence() -> None:
            # If this process was itself frozen or starved meanwhile, the database is not to blame.
            self._silence += min(time.monotonic() - since, 2 * _TICK)

        def check() -> None:
            nonlocal since, timer
            if attempt.done():
                return
            count_silence()
            if last_sign() >= since:
                self._silence = 0
            self._hurry_if_cancelled()
            since, allowed = time.monotonic(), max(self._seconds - self._lost, _SHORTEST_SILENCE)
            if self._silence >= allowed:
                attempt.set_exception(TimeoutError())
                return
            if ask_for_sign and self._silence >= allowed / 5:
                ask_for_sign()
            timer = loop.call_later(_TICK, check)

        timer = loop.call_later(_TICK, check)
        try:
            return await attempt
        finally:
            timer.cancel()
            count_silence()

    async def pause(self) -> None:
        """Wait before another attempt, or raise a `TimeoutError`. The second attempt is always made, and at once."""
        self._lost += self._silence + self._pause
        self._silence = 0
        self._hurry_if_cancelled()
        if self._pause and self._lost >= self._seconds:
            raise TimeoutError
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2 + 0.02, 0.4)

    def _hurry_if_cancelled(self) -> None:
        if self._seconds > _HURRIED and is_caller_cancelled():
            self._seconds = _HURRIED
            self._silence = 0  # The database may not have been asked for a sign yet.
