"""Work that has to finish although its caller is cancelled."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
# A list for each enclosing `uninterrupted`, which is not empty while its caller is cancelled.
_held_back: ContextVar[tuple[list[object], ...]] = ContextVar("cancellations_held_back", default=())


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await `work` to its end. A cancellation that arrives meanwhile is raised afterwards."""
    caller = asyncio.current_task()
    held: list[object] = [caller] if caller and caller.cancelling() else []
    token = _held_back.set((*_held_back.get(), held))
    task = asyncio.ensure_future(work)
    _held_back.reset(token)
    try:
        await _end_of(task)
    except asyncio.CancelledError as cancellation:
        held.append(cancellation)
        await _outlast_cancellations(task)
        raise cancellation from (None if task.cancelled() else task.exception())
    finally:
        held.clear()  # For tasks that the work has started and that outlive it.
    return task.result()


def _end_of(task: asyncio.Future[Any]) -> asyncio.Future[None]:
    """Can be cancelled without cancelling the task. It costs a third of `asyncio.wait`, which counts for each step."""
    end: asyncio.Future[None] = task.get_loop().create_future()
    task.add_done_callback(lambda _: None if end.done() else end.set_result(None))
    return end


async def _outlast_cancellations(task: asyncio.Future[Any]) -> None:
    import anyio

    # The scope holds off anyio's cancel scopes. The loop outlasts asyncio's Task.cancel, which ignores the scope.
    with anyio.CancelScope(shield=True):
        while not task.done():
            with suppress(asyncio.CancelledError):
                await _end_of(task)


def is_caller_cancelled() -> bool:
    """Whether `uninterrupted` holds back a cancellation for this work, which should then not wait out an outage."""
    return any(_held_back.get())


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
