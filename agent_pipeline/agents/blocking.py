"""The one way from ordinary, synchronous code into ours."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Awaitable, Iterator
from typing import Any, TypeVar, overload

from ..values.errors import AgentError

T = TypeVar("T")
_END: Any = object()


@overload
def sync(work: Awaitable[T]) -> T: ...
@overload
def sync(work: AsyncIterable[T]) -> Iterator[T]: ...
def sync(work: Awaitable[T] | AsyncIterable[T]) -> T | Iterator[T]:
    """In a script, write `sync(x)` for `await x`, and `for item in sync(x)` for `async for item in x`.

    Each call has an event loop of its own, in the calling thread.
    """
    if isinstance(work, AsyncIterable):
        return _items(work)
    try:
        loop = BlockingLoop()
    except AgentError:
        if asyncio.iscoroutine(work):
            work.close()  # Or Python would also warn that it was never awaited.
        raise
    try:
        return loop.wait(work)
    finally:
        loop.close()


def _items(source: AsyncIterable[T]) -> Iterator[T]:
    loop, items = BlockingLoop(), aiter(source)
    try:
        while (item := loop.wait(anext(items, _END))) is not _END:
            yield item
    finally:
        loop.close()


class BlockingLoop:
    """An event loop that runs only while its thread waits for something."""

    def __init__(self) -> None:
        if asyncio._get_running_loop():
            raise AgentError(
                "The sync forms cannot be used where an event loop is running, as it is in Jupyter. "
                "Use `await agent.run(...)` and `async with agent.stream(...)` there."
            )
        self._runner = asyncio.Runner()
        self.close = self._runner.close

    def wait(self, work: Awaitable[T]) -> T:
        async def waiting() -> T:
            return await work

        return self._runner.run(waiting())
