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
_queues = PerProcess[dict[Hashable, deque[Future[None]]]](dict)
_queue_guard = PerProcess(threading.Lock)
# A set for each enclosing hold, emptied when that ends, since a task that was started within may outlive it.
_holds: ContextVar[tuple[set[Hashable], ...]] = ContextVar("session_holds", default=())


@asynccontextmanager
async def take_turn(key: Hashable) -> AsyncIterator[None]:
    """Wait until everyone who came earlier with this key has left."""
    mine: Future[None] = Future()
    mine.set_running_or_notify_cancel()  # So that a cancelled waiter cannot cancel it.
    queues = _queues.get()
    with _queue_guard.get():
        queue = queues.setdefault(key, deque())
        queue.append(mine)
        is_first = len(queue) == 1
    try:
        if not is_first:
            await asyncio.wrap_future(mine)
        yield
    finally:
        with _queue_guard.get():
            successor = queue[1] if queue[0] is mine and len(queue) > 1 else None
            queue.remove(mine)
            if not queue:
                del queues[key]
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
