"""A lock per key that works across event loops, since `run_sync` gives each thread a loop of its own."""

import asyncio
import threading
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager

_last_in_line: dict[Hashable, Future[None]] = {}
_line_guard = threading.Lock()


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
