"""Work that has to finish although its caller is cancelled."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def uninterrupted(work: Awaitable[T]) -> T:
    """Await `work` to its end. A cancellation that arrives meanwhile is raised afterwards."""
    import anyio

    task = asyncio.ensure_future(work)
    cancellation = None
    # The scope holds off anyio's cancel scopes; the loop outlasts asyncio's Task.cancel, which ignores it.
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
    if cancellation:
        raise cancellation from (None if task.cancelled() else task.exception())
    return task.result()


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
