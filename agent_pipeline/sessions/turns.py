"""A lock per key that works across event loops, since `run_sync` gives each thread a loop of its own."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar

from ..contracts.forks import PerProcess, this_process
from ..values.errors import SessionError

# For each key, the queue of those who wait. A forked child begins with none, since they go on only in its parent.
_queues = PerProcess[dict[Hashable, deque["_Turn"]]](dict)
_queue_guard = PerProcess(threading.Lock)
# A set for each enclosing hold, emptied when that ends, since a task that was started within may outlive it.
_holds: ContextVar[tuple[set[Hashable], ...]] = ContextVar("session_holds", default=())


def take_turn(key: Hashable) -> AbstractAsyncContextManager[None]:
    """Wait until everyone who came earlier with this key has left."""
    return _Turn(key)


class _Turn:
    def __init__(self, key: Hashable) -> None:
        self._key = key
        self._called: Future[None] | None = None

    async def __aenter__(self) -> None:
        self._queues = _queues.get()
        with _queue_guard.get():
            queue = self._queues.setdefault(self._key, deque())
            queue.append(self)
            if len(queue) == 1:
                return
            self._called = Future()
            self._called.set_running_or_notify_cancel()  # So that a cancelled waiter cannot cancel it.
        try:
            await asyncio.wrap_future(self._called)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        with _queue_guard.get():
            queue = self._queues[self._key]
            successor = queue[1]._called if queue[0] is self and len(queue) > 1 else None
            queue.remove(self)
            if not queue:
                del self._queues[self._key]
        if successor:
            successor.set_result(None)


def is_taken(key: Hashable) -> bool:
    return key in _queues.get()


@asynccontextmanager
async def hold(lock: AbstractAsyncContextManager[object], place: Hashable, session: str) -> AsyncIterator[None]:
    """Enter a session's lock, unless the caller is inside it already and would wait for itself."""
    key = this_process(), place, session
    if any(key in held for held in _holds.get()):
        raise SessionError(
            f"A run on session {session!r} asked for that session again, and would wait for ever. For work that the "
            "run does not await, use asyncio.create_task(work, context=contextvars.Context())."
        )
    async with lock:
        mine: set[Hashable] = {key}
        token = _holds.set((*_holds.get(), mine))
        try:
            yield
        finally:
            mine.clear()
            _holds.reset(token)
