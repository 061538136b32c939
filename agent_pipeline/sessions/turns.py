"""A lock per key that works across event loops, since `run_sync` gives each thread a loop of its own."""

import asyncio
import threading
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar

from ..errors import SessionError

_last_in_line: dict[Hashable, Future[None]] = {}
_line_guard = threading.Lock()
# A set for each enclosing hold, emptied when that ends, since a task that was started within may outlive it.
_holds: ContextVar[tuple[set[Hashable], ...]] = ContextVar("session_holds", default=())


@asynccontextmanager
async def take_turn(key: Hashable) -> AsyncIterator[None]:
    """Wait until everyone who came earlier with this key has left."""
    mine: Future[None] = Future()
    mine.set_running_or_notify_cancel()  # So that a cancelled waiter cannot cancel it.
    with _line_guard:
        ahead, _last_in_line[key] = _last_in_line.get(key), mine

    def leave(_: object = None) -> None:
        with _line_guard:
            if _last_in_line[key] is mine:
                del _last_in_line[key]
        mine.set_result(None)

    try:
        if ahead:
            await asyncio.wrap_future(ahead)
        yield
    finally:
        if ahead:  # One who gives up waiting must not let the next in before its time.
            ahead.add_done_callback(leave)
        else:
            leave()


def is_taken(key: Hashable) -> bool:
    return key in _last_in_line


@asynccontextmanager
async def hold(lock: AbstractAsyncContextManager[object], place: Hashable, session: str) -> AsyncIterator[None]:
    """Enter a session's lock, unless the caller is inside it already and would wait for itself."""
    if any((place, session) in held for held in _holds.get()):
        raise SessionError(f"A run on session {session!r} asked for that session again, and would wait for ever.")
    async with lock:
        mine: set[Hashable] = {(place, session)}
        token = _holds.set((*_holds.get(), mine))
        try:
            yield
        finally:
            mine.clear()
            _holds.reset(token)
