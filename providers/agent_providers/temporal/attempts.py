"""One attempt of the activity: its heartbeats, when it gives way to another worker, and whether another follows."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from agent_pipeline import IncompleteResponseError, Message, ModelError, NoAnswerError
from agent_pipeline.kit import TURN_ID
from agent_pipeline.stores import StoreError

_OUTAGES = (StoreError, RPCError, NoAnswerError, IncompleteResponseError)
_MOST_IN_A_ROW = 50
_LONGEST_PAUSE = 30


class WorkerStopping(asyncio.CancelledError):
    """Ends an attempt between two steps. It is a cancellation, so that no middleware takes it for a failure."""


def is_stopping() -> bool:
    """Whether this attempt ends because its worker does, and not because somebody has cancelled the run."""
    details = activity.cancellation_details()
    return activity.is_worker_shutdown() and not (details and details.cancel_requested)


class RunAttempt:
    """Heartbeats carry the number of the last attempt that saved a step, and Temporal hands that to the next one."""

    def __init__(self) -> None:
        self._info = activity.info()
        self._last_with_a_step: int = next(iter(self._info.heartbeat_details), 1)

    @property
    def _in_a_row(self) -> int:
        return self._info.attempt - self._last_with_a_step + 1

    def check_count(self) -> None:
        """Attempts whose worker died have raised no error, so they are counted only here."""
        if self._in_a_row > _MOST_IN_A_ROW:
            raise ApplicationError(f"{_MOST_IN_A_ROW} attempts in a row saved no step.", non_retryable=True)

    async def keep_beating(self) -> None:
        assert self._info.heartbeat_timeout is not None
        while True:
            activity.heartbeat(self._last_with_a_step)
            await asyncio.sleep(min(self._info.heartbeat_timeout.total_seconds() / 4, 1))

    async def before_step(self, thread: Sequence[str], messages: Sequence[Message]) -> None:
        """Note the progress. A worker that is stopping begins no new tool call, since it might have to cut it off."""
        if activity.is_worker_shutdown() and any(TURN_ID in message.metadata for message in messages):
            if not thread:
                raise WorkerStopping
            # Calls in other threads may still be running. The worker cancels this wait when their time is up.
            await asyncio.Event().wait()
        if self._last_with_a_step != self._info.attempt:
            self._last_with_a_step = self._info.attempt
            activity.heartbeat(self._last_with_a_step)

    def failure(self, error: BaseException) -> ApplicationError:
        """What Temporal is told. The error's message may quote the conversation, so it stays in the run's record."""
        status = (isinstance(error, ModelError) and error.status) or 0
        is_passing = isinstance(error, (*_OUTAGES, WorkerStopping)) or status in (408, 429) or status >= 500
        return ApplicationError(
            "See the worker's log.",
            type=type(error).__name__,
            non_retryable=not is_passing or self._in_a_row >= _MOST_IN_A_ROW,
            next_retry_delay=timedelta(seconds=min(2 ** (self._in_a_row - 1), _LONGEST_PAUSE)),
        )
