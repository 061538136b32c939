"""A call that this process holds open while a person answers the server's question."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, types

from agent_pipeline import ToolContext
from agent_pipeline.kit import uninterrupted

from .connection import Connection
from .requests import OpenRequest

_SECONDS_HELD = 3600


class OpenCall(OpenRequest):
    """A request in a task of its own, so that it can outlive the run that made it."""

    def __init__(self, user: str | None, send: Callable[[Client, Any], Awaitable[types.CallToolResult]]) -> None:
        super().__init__(user)
        self.id = new_id()
        self._send = send
        self._listener: ToolContext | None = None
        self._asked: dict[str, tuple[types.ElicitRequestParams, asyncio.Future[types.ElicitResult]]] = {}
        self._has_news = asyncio.Event()

    def start(self, connection: Connection, can_wait: bool) -> None:
        self._held, self._can_wait = connection.held, can_wait
        self._task = asyncio.create_task(connection.request(lambda client: self._send(client, self._report), self))
        self._task.add_done_callback(lambda _: self._has_news.set())

    async def next_stop(self, listener: ToolContext) -> types.CallToolResult | None:
        """The result, or `None` once the server asks something. The call is then held for a while."""
        self._listener = listener
        try:
            while not (self._task.done() or self._asked):
                self._has_news.clear()
                await self._has_news.wait()
        except asyncio.CancelledError:
            await uninterrupted(self.abandon())
            raise
        finally:
            self._listener = None
        if self._task.done():
            return self._task.result()
        self._held[self.id] = self
        self._expiry = asyncio.get_running_loop().call_later(_SECONDS_HELD, self._drop)
        return None

    async def ask(self, question: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        if not self._can_wait:
            return await super().ask(question)
        reply: asyncio.Future[types.ElicitResult] = asyncio.Future()
        self._asked[key := new_id()] = question, reply
        self.is_waiting = True
        self._has_news.set()
        try:
            return await reply
        finally:  # The server may withdraw its question, as after a timeout.
            self._asked.pop(key, None)
            self.is_waiting = bool(self._asked)

    def questions(self) -> dict[str, types.ElicitRequestParams]:
        return {key: question for key, (question, _) in self._asked.items()}

    def answer(self, answers: dict[str, Any]) -> bool:
        """Send the answers, and say whether the server still wanted them."""
        if self._task.done() or not answers.keys() <= self._asked.keys():
            return False
        self._expiry.cancel()
        del self._held[self.id]
        for key, value in answers.items():
            self._asked.pop(key)[1].set_result(types.ElicitResult.model_validate(value))
        return True

    def describe_end(self) -> str:
        if self._task.cancelled() or self._task.exception():
            return "The call's outcome is unknown."
        return f"The call ended with: {' '.join(getattr(block, 'text', '') for block in self._task.result().content)}"

    def is_of_this_loop(self) -> bool:
        return self._task.get_loop() is asyncio.get_running_loop()

    async def abandon(self) -> None:
        if self.is_of_this_loop():
            self._drop()
            await asyncio.gather(self._task, return_exceptions=True)

    def _drop(self) -> None:
        if self._held.pop(self.id, None):
            self._expiry.cancel()
        for _, reply in self._asked.values():
            if not reply.done():
                reply.set_result(types.ElicitResult(action="cancel"))
        self._task.cancel()

    async def _report(self, progress: float, total: float | None, message: str | None) -> None:
        if self._listener:
            await self._listener.report(message or f"{progress:.15g}" + (f" of {total:.15g}" if total else ""))


def new_id() -> str:
    return f"mcp_{os.urandom(8).hex()}"
