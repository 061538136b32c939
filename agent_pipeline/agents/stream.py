"""A run with someone listening."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, Generic, Self

from ..contracts.cancellation import uninterrupted
from ..middleware.relay import Relay
from ..values.errors import AgentError
from ..values.interruptions import work_done
from ..values.output import output_format
from ..values.parts import Text, ToolCall, ToolResult
from ..values.responses import END_OF_TEXT, AgentResponse, Emit, Output_co, Update
from .blocking import BlockingLoop

# How far the run may get ahead of its listener. Up to here, updates pass without a task switch for each.
_BACKLOG = 64


class AgentStream(Generic[Output_co]):
    """Enter it with `async with` and iterate over its updates. Leaving the block cancels the run.

    A script uses a plain `with` and `for`. The run then goes on only while the script waits for the next update.

    The run has a task of its own, so no cancel scope or span stays open in the listener's task.
    """

    def __init__(self, run: Callable[[Emit], Awaitable[AgentResponse[Output_co]]], output_type: Any = None) -> None:
        self._run = run
        self._output_type = output_type
        self._answer: list[str] = []
        self._restarting: set[object] = set()
        self._task: asyncio.Task[None] | None = None
        self._backlog: deque[Update] = deque()
        self._has_news = asyncio.Event()
        self._has_room = asyncio.Event()
        self._is_left = False
        self._blocking: BlockingLoop | None = None
        self._response: AgentResponse[Output_co] | None = None
        self._error: BaseException | None = None

    @property
    def response(self) -> AgentResponse[Output_co]:
        """The whole response once the run has ended. Its `status` says whether it failed or was cancelled."""
        if self._response is None:
            raise AgentError("The run has not ended. Read the stream to its end, or leave its block, first.")
        return self._response

    @property
    def partial(self) -> Any:
        """The structured output so far, as plain JSON values. It is `None` at first, and starts anew with a repair."""
        return output_format(self._output_type).parse_partial("".join(self._answer)) if self._answer else None

    async def __aenter__(self) -> Self:
        if self._task:
            raise AgentError("A stream can be entered once. Call stream() again for another run.")
        self._task = asyncio.create_task(self._produce())
        self._task.add_done_callback(lambda _: self._has_news.set())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._is_left = True
        self._backlog.clear()
        if self._task and self._task.cancel():
            await uninterrupted(asyncio.wait([self._task]))
        self._response = self._response or AgentResponse((), status="cancelled")
        self._error = None

    def __aiter__(self) -> Self:
        if self._task is None:
            raise AgentError("Enter the stream first: `async with agent.stream(...) as stream:`.")
        return self

    async def __anext__(self) -> Update:
        while not self._backlog:
            if self._task is None or self._task.done():
                error, self._error = self._error, None
                raise error or StopAsyncIteration
            self._has_room.set()
            self._has_news.clear()
            await self._has_news.wait()
        update = self._backlog.popleft()
        if self._output_type is not None and not (update.path or update.call_ids):
            if update.restarts or isinstance(update.part, ToolCall | ToolResult):
                self._answer.clear()
            if isinstance(update.part, Text):
                self._answer.append(update.part.text)
        return update

    def __enter__(self) -> Self:
        self._blocking = BlockingLoop()
        return self._blocking.wait(self.__aenter__())

    def __exit__(self, *exc_info: object) -> None:
        assert self._blocking is not None
        with closing(self._blocking) as loop:
            loop.wait(self.__aexit__(*exc_info))

    def __iter__(self) -> Iterator[Update]:
        if self._blocking is None:
            raise AgentError("Enter the stream first: `with agent.stream(...) as stream:`.")
        while not self._is_left and (update := self._blocking.wait(anext(self, None))):
            yield update

    async def _produce(self) -> None:
        relay = Relay(self._put)
        try:
            response = await self._run(relay)
            await relay.settle(0, response.messages, "The agent")
            self._response = response
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # The listener raises it after the last update.
            self._response, self._error = work_done(error), error

    async def _put(self, update: Update) -> None:
        if self._is_left:  # Something swallowed the cancellation, and would wait for room for ever.
            raise asyncio.CancelledError
        if update.part is END_OF_TEXT:  # It holds nothing, so the next update tells of a restart in its place.
            if update.restarts:
                self._restarting.add((update.path, update.call_ids))
            return
        if self._restarting and (update.path, update.call_ids) in self._restarting:
            self._restarting.remove((update.path, update.call_ids))
            update = replace(update, restarts=True)
        if not self._backlog:
            self._has_news.set()
        self._backlog.append(update)
        if len(self._backlog) >= _BACKLOG:
            self._has_room.clear()
            await self._has_room.wait()
