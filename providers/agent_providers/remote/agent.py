"""An agent whose model and tools are somewhere else."""

from __future__ import annotations

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, TypedDict, Unpack

from agent_pipeline import (
    AgentContext,
    AgentError,
    AgentResponse,
    BaseAgent,
    HistoryProvider,
    InMemoryHistoryProvider,
    Middleware,
    ModelError,
    SessionError,
    ToolCall,
    ToolResult,
)
from agent_pipeline.agents.raw import PRIVATE_SESSION
from agent_pipeline.kit import attach_work, output_format, uninterrupted
from agent_pipeline.sessions.journal import Journal, open_journal

from .credentials import Credentials
from .turn import Turn

_REPAIRS = 2
_NO_PIPELINE = "its model calls and tool calls happen on the other side, where no middleware of ours can see them"
_WHY_NOT = {
    "chat_middleware": f"{_NO_PIPELINE}. Use middleware=, which runs once per run",
    "function_middleware": f"{_NO_PIPELINE}. Use middleware=, which runs once per run",
    "limits": f"{_NO_PIPELINE}. Use timeout=",
    "tools": "it calls only its own. Give an Agent the tools and this agent's as_tool()",
    "context_providers": "use middleware=[provider.as_agent_middleware()], and history= for a history provider",
    "instructions": "middleware can add to its instructions, with ctx.add(instructions=)",
}


class RemoteSettings(TypedDict, total=False):
    """The keywords of every remote agent.

    Attributes:
        name: Names the agent in telemetry and as a tool.
        description: Tells another agent what this one is for.
        middleware: Runs once per run. The first is the outermost.
        history: Keeps each session's messages and its link to the remote conversation. In memory by default.
        timeout: Seconds after which a run is cancelled and fails: 600 by default.
    """

    name: str
    description: str
    middleware: Sequence[Middleware[AgentContext, AgentResponse]]
    history: HistoryProvider
    timeout: float | None


class Service(ABC):
    """One protocol's way to hold a conversation.

    Attributes:
        provider: Names the protocol in telemetry.
        address: Tells this remote agent from others, in errors and in stored sessions.
        credentials: Are kept out of its errors.
        options: The fields of `ChatOptions` that it can take.
        can_resume: Whether `exchange` takes a context with `approvals`.
    """

    provider: ClassVar[str]
    options: ClassVar[Collection[str]] = ()
    can_resume: ClassVar[bool] = False
    address: str
    credentials: Credentials
    model: str | None = None

    @abstractmethod
    async def exchange(self, ctx: AgentContext, turn: Turn) -> None:
        """Send the input and tell `turn` the answer. However this is interrupted, stop the remote work."""

    async def forget(self, turn: Turn) -> None:  # noqa: B027
        """Called after a run without a session, whose conversation nobody can go on with."""

    async def aclose(self) -> None:  # noqa: B027
        """Release what is held."""


class RemoteAgent(BaseAgent):
    """The layers of every agent, around a service."""

    def __init__(self, service: Service, **settings: Unpack[RemoteSettings]) -> None:
        for name in sorted(settings.keys() - RemoteSettings.__annotations__):
            reason = _WHY_NOT.get(name, f"the settings are {', '.join(RemoteSettings.__annotations__)}")
            raise TypeError(f"{type(self).__name__} takes no {name}=: {reason}.")
        self._history = settings.get("history", InMemoryHistoryProvider())
        if not isinstance(self._history, HistoryProvider):
            raise TypeError("history= takes a HistoryProvider, such as SQLiteHistoryProvider(path).")
        super().__init__(
            RawRemoteAgent(service, self._history, settings.get("timeout", 600)),
            name=settings.get("name"),
            description=settings.get("description"),
            middleware=settings.get("middleware", ()),
        )

    @property
    def history(self) -> HistoryProvider:
        """Where this agent's sessions are kept."""
        return self._history

    def __setattr__(self, name: str, value: object) -> None:
        """An `Agent` takes a guard as an attribute too. Here it would vanish without a word."""
        if name in _WHY_NOT or name == "middleware":
            raise TypeError(f"{type(self).__name__} takes no .{name}: {_WHY_NOT.get(name, 'use with_middleware()')}.")
        super().__setattr__(name, value)

    def __init_subclass__(cls) -> None:
        for name in vars(cls).keys() & {*_WHY_NOT, "middleware"}:
            raise TypeError(f"{cls.__name__} takes no .{name}: {_WHY_NOT.get(name, 'pass it to the constructor')}.")


class RawRemoteAgent:
    def __init__(self, service: Service, history: HistoryProvider, timeout: float | None) -> None:
        self.inner = service
        self._history = history
        self._timeout = timeout

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        self._check(ctx)
        if ctx.session is None and ctx._history is None:
            return await self._respond(ctx, None)
        async with open_journal(ctx._history or self._history, ctx.session or PRIVATE_SESSION, ctx.user) as journal:
            if ctx.approvals is None:
                journal.begin_run(ctx.messages)
            return await self._respond(ctx, journal)

    def _check(self, ctx: AgentContext) -> None:
        who = f"The remote agent at {self.inner.address}"
        if ctx.added_tools:
            raise AgentError(f"{who} cannot take tools, such as {ctx.added_tools[0].name}: {_WHY_NOT['tools']}.")
        for name, value in vars(ctx.options).items():
            if value not in (None, {}) and name not in self.inner.options:
                raise AgentError(f"{who} cannot take ChatOptions({name}=): it has settings of its own.")
        if any(isinstance(p, ToolCall | ToolResult) for m in (*ctx.added_messages, *ctx.messages) for p in m.parts):
            raise AgentError(f"{who} cannot take tool calls or results as input. Send text and files.")
        if ctx.approvals is not None and not self.inner.can_resume:
            raise SessionError(f"{who} has nothing to resume. Go on with run().")

    async def _respond(self, ctx: AgentContext, journal: Journal | None) -> AgentResponse:
        turn = Turn(ctx, self.inner.address, journal)
        try:
            try:
                async with asyncio.timeout(self._timeout) as deadline:
                    with self.inner.credentials.hidden():
                        await self._converse(ctx, turn)
            except TimeoutError:
                if not deadline.expired():
                    raise
                late = f"The remote agent at {self.inner.address} did not finish in {self._timeout} s (timeout=)."
                raise ModelError(late) from None
        except BaseException as error:
            attach_work(error, turn.response())
            raise
        finally:
            if ctx.session is None and not turn.pending:
                await uninterrupted(self.inner.forget(turn))
        return turn.response()

    async def _converse(self, ctx: AgentContext, turn: Turn) -> None:
        if ctx.output_type is None:
            return await self.inner.exchange(ctx, turn)
        output = output_format(ctx.output_type)
        ctx = ctx.add(instructions=f"Answer with nothing but JSON that fits this schema: {json.dumps(output.schema)}")
        for _ in range(1 + _REPAIRS):
            await self.inner.exchange(ctx, turn)
            if turn.pending:
                break
            try:
                output.parse(turn.response().text)
                break
            except ValueError as problem:
                ctx = ctx.replace(messages=f"That is not valid: {problem}", added_messages=(), approvals=None)
        return None
