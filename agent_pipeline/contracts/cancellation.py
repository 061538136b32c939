"""Work that has to finish although its caller is cancelled."""

import asyncio
import math
from collections.abc import Awaitable
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
# An event for each enclosing `uninterrupted`, which is set while that holds back a cancellation.
_held_back: ContextVar[tuple[asyncio.Event, ...]] = ContextVar("cancellations_held_back", default=())
_SCOPE_CHECK_SECONDS = 0.2


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await `work` to its end. A cancellation that arrives meanwhile is raised afterwards."""
    import anyio

    is_cancelled = asyncio.Event()
    if (caller := asyncio.current_task()) and caller.cancelling():
        is_cancelled.set()
    token = _held_back.set((*_held_back.get(), is_cancelled))
    task = asyncio.ensure_future(work)
    _held_back.reset(token)
    cancellation = None
    while not task.done():
        # The scope holds off anyio's cancel scopes; the loop outlasts asyncio's Task.cancel, which ignores it.
        with anyio.CancelScope(shield=True):
            try:
                await asyncio.wait([task], timeout=_SCOPE_CHECK_SECONDS)
            except asyncio.CancelledError as error:
                cancellation = error
        if cancellation or (not task.done() and anyio.current_effective_deadline() == -math.inf):
            is_cancelled.set()
    failure = None if task.cancelled() else task.exception()
    if failure and is_cancelled.is_set() and not cancellation:
        await anyio.lowlevel.checkpoint_if_cancelled()  # The work may have failed because it stopped waiting.
    is_cancelled.clear()  # For tasks that the work has started and that outlive it.
    if cancellation:
        raise cancellation from failure
    return task.result()


def is_caller_cancelled() -> bool:
    """Whether `uninterrupted` holds back a cancellation for this work, which should then not wait out an outage."""
    return any(event.is_set() for event in _held_back.get())


async def all_or_none(*work: Awaitable[T]) -> list[T]:
    """Run all at once. The first failure stops the rest, and is raised as it is and not in a group."""
    if len(work) == 1:
        return [await work[0]]
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await uninterrupted(asyncio.gather(*tasks, return_exceptions=True))
        raise
