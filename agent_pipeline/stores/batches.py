"""Hands work from an event loop to a database's threads, together with all work of its kind that is waiting.

Most of what a stored step costs is the hop to a thread and the sync to the disk. Under load, many steps share one of
each. No caller goes on before its own step is committed, and none waits for others to arrive.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")


class Job(Generic[T]):
    """One caller's share of a batch. The caller awaits `outcome`, and gives up by cancelling it."""

    def __init__(self, item: T, outcome: asyncio.Future[Any]) -> None:
        self.item = item
        self.outcome = outcome

    @property
    def is_wanted(self) -> bool:
        return not self.outcome.done()


Runner: TypeAlias = Callable[[list[Job[T]]], Sequence[Any]]
"""Gives a result for each job. If it raises, it must be safe to call it again for each of them alone."""


class Batches:
    """Jobs with the same runner form a batch, until a thread is free to take it."""

    def __init__(self, threads: Executor) -> None:
        self.threads = threads
        self._guard = threading.Lock()
        self._open: dict[tuple[asyncio.AbstractEventLoop, Runner[Any]], list[Job[Any]]] = {}

    def add(self, run: Runner[T], item: T) -> asyncio.Future[Any]:
        """Queue a job, and return its outcome."""
        loop = asyncio.get_running_loop()
        job = Job(item, loop.create_future())
        with self._guard:
            batch = self._open.setdefault((loop, run), [])
            batch.append(job)
            if len(batch) == 1:  # Other tasks that are ready to run get the chance to join.
                loop.call_soon(self._submit, loop, run)
        return job.outcome

    def _submit(self, loop: asyncio.AbstractEventLoop, run: Runner[Any]) -> None:
        try:
            self.threads.submit(self._work, loop, run)
        except RuntimeError as error:  # The interpreter is shutting down.
            _deliver([(job, None, error) for job in self._close(loop, run)])

    def _close(self, loop: asyncio.AbstractEventLoop, run: Runner[Any]) -> list[Job[Any]]:
        with self._guard:
            return self._open.pop((loop, run))

    def _work(self, loop: asyncio.AbstractEventLoop, run: Runner[Any]) -> None:
        _run(loop, run, self._close(loop, run))


def _run(loop: asyncio.AbstractEventLoop, run: Runner[Any], jobs: list[Job[Any]]) -> None:
    if not (jobs := [job for job in jobs if job.is_wanted]):
        return
    outcomes: list[tuple[Job[Any], Any, BaseException | None]] = []
    try:
        outcomes = [(job, result, None) for job, result in zip(jobs, run(jobs), strict=True)]
    except BaseException as error:
        if len(jobs) == 1:
            outcomes = [(jobs[0], None, error)]
    if outcomes:
        with suppress(RuntimeError):  # The loop is closed, so no one is waiting.
            loop.call_soon_threadsafe(_deliver, outcomes)
    else:  # One caller's bad value must not fail the others.
        for job in jobs:
            _run(loop, run, [job])


def _deliver(outcomes: Sequence[tuple[Job[Any], Any, BaseException | None]]) -> None:
    for job, result, error in outcomes:
        if job.is_wanted and error:
            job.outcome.set_exception(error)
        elif job.is_wanted:
            job.outcome.set_result(result)
