"""Hands work from an event loop to a database's threads, together with all work of its kind that is waiting.

Most of what a stored step costs is the hop to a thread and the sync to the disk. Under load, many steps share one of
each. No caller goes on before its own step is committed, and none waits for others to arrive.
"""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
_NAME = "agent-pipeline-database"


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
_Kind: TypeAlias = tuple[asyncio.AbstractEventLoop, Runner[Any]]


class Batches:
    """Jobs with the same runner form a batch, until one of at most `threads` threads is free to take it.

    The threads are plain ones, since an executor's own futures and locks make a stored turn a twentieth dearer.
    """

    def __init__(self, threads: int) -> None:
        self._most_threads = threads
        self._threads = 0
        self._unfinished = 0
        self._guard = threading.Lock()
        self._open: dict[_Kind, list[Job[Any]]] = {}
        self._ready: SimpleQueue[tuple[Batches, _Kind] | None] = SimpleQueue()
        weakref.finalize(self, self._ready.put, None).atexit = False

    def add(self, run: Runner[T], item: T) -> asyncio.Future[Any]:
        """Queue a job, and return its outcome."""
        loop = asyncio.get_running_loop()
        job, kind = Job(item, loop.create_future()), (loop, run)
        with self._guard:
            batch = self._open.setdefault(kind, [])
            batch.append(job)
            if len(batch) == 1:  # Other tasks that are ready to run get the chance to join.
                loop.call_soon(self._submit, kind)
        return job.outcome

    def call(self, work: Callable[[], object]) -> asyncio.Future[Any]:
        """Queue work that joins no batch."""
        return self.add(lambda _: [work()], None)

    def _submit(self, kind: _Kind) -> None:
        with self._guard:
            if self._unfinished >= self._threads and self._threads < self._most_threads:
                try:
                    threading.Thread(target=_serve, args=[self._ready], name=_NAME, daemon=True).start()
                except RuntimeError as error:  # The system has no thread left, or the interpreter is shutting down.
                    return _deliver([(job, None, error) for job in self._open.pop(kind)])
                self._threads += 1
            self._unfinished += 1
        return self._ready.put((self, kind))

    def _work(self, kind: _Kind) -> None:
        with self._guard:
            jobs = self._open.pop(kind)
        _run(*kind, jobs)
        with self._guard:
            self._unfinished -= 1


def _serve(ready: SimpleQueue[tuple[Batches, _Kind] | None]) -> None:
    while batch := ready.get():
        batch[0]._work(batch[1])
        del batch  # An idle thread keeps nothing alive, so a store that is dropped ends its threads.
    ready.put(None)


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
