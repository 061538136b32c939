"""A connection that one task owns from open to close, as SDKs built on task groups require."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import Context
from logging import getLogger
from typing import Generic, TypeVar

from agent_pipeline.kit import PerProcess, uninterrupted

logger = getLogger("agent_pipeline")
T = TypeVar("T")

# An event loop holds its tasks only weakly. A forked child must not finalize them, which would end the connections.
_owners: PerProcess[set[asyncio.Task[None]]] = PerProcess(set)


class Keeper(Generic[T]):
    """Opens a connection on first use in each process and event loop. It closes with that loop at the latest."""

    def __init__(self, connect: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._connect = connect
        self._by_loop: PerProcess[dict[asyncio.AbstractEventLoop, Hold[T]]] = PerProcess(dict)

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Hold[T]]:
        """The current connection, or a new one. It stays open for the length of the block."""
        loop, by_loop = asyncio.get_running_loop(), self._by_loop.get()
        hold = by_loop.get(loop)
        if hold is None or hold.is_retired:
            by_loop[loop] = hold = Hold(self._connect)
            hold.owner.add_done_callback(lambda _: by_loop.get(loop) is hold and by_loop.pop(loop))
        hold.callers += 1
        try:
            await hold.opened()
            yield hold
        finally:
            hold.callers -= 1
            await hold.close_if_unwanted()

    async def aclose(self) -> None:
        """Close this loop's connection once its callers have left. The next `use` opens another."""
        if hold := self._by_loop.get().get(asyncio.get_running_loop()):
            hold.is_retired = True
            await hold.close_if_unwanted()


class Hold(Generic[T]):
    """One connection. A caller who finds it broken sets `is_retired`, and the next caller gets a new one."""

    connection: T

    def __init__(self, connect: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self.callers = 0
        self.is_retired = False
        self._is_open = False
        self._error: BaseException = ConnectionError("The connection was closed while it opened.")
        self._settled = asyncio.Event()
        self._unwanted = asyncio.Event()
        # The task gets an empty context, or the first caller's span would be the parent of all later ones.
        self.owner = asyncio.create_task(self._own(connect), context=Context())
        _owners.get().add(self.owner)
        self.owner.add_done_callback(_owners.get().discard)

    async def opened(self) -> None:
        await self._settled.wait()
        if not self._is_open:
            raise self._error

    async def close_if_unwanted(self) -> None:
        if self.callers or (self._is_open and not self.is_retired):
            return
        self.is_retired = True
        self._unwanted.set()
        if not self._is_open:
            self.owner.cancel()
        await uninterrupted(asyncio.wait([self.owner]))

    async def _own(self, connect: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        try:
            async with connect() as self.connection:
                self._is_open = True
                self._settled.set()
                await self._unwanted.wait()
        except Exception as error:
            self._error = innermost(error)
            logger.debug("A connection ended with %s", type(self._error).__name__)
        finally:
            self.is_retired = True
            self._settled.set()


def innermost(error: BaseException) -> BaseException:
    """The first real error within the groups that task groups wrap around it."""
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
