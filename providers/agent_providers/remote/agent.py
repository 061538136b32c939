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
    HeldSession,
    HistoryProvider,
    Middleware,
    ModelError,
    PendingCall,
    SessionError,
    ToolCall,
    ToolResult,
)
from agent_pipeline.kit import OutputRepair, attach_work, default_history, output_format, uninterrupted

from .credentials import Credentials
from .remote_turn import RemoteTurn, conversation_with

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
    async def exchange(self, ctx: AgentContext, turn: RemoteTurn) -> None:
        """Send the input and tell `turn` the answer. However this is interrupted, stop the remote work."""

    async def forget(self, turn: RemoteTurn) -> None:  # noqa: B027
        """Delete the remote conversation of a run without a session, since nobody can go on with it."""

    async def aclose(self) -> None:  # noqa: B027
        """Release what is held."""


class RemoteAgent(BaseAgent):
    """The layers of every agent, around a service."""

    takes_tools = False
    """Tells a team not to offer this agent the tools for a hand-off."""

    def __init__(self, service: Service, **settings: Unpack[RemoteSettings]) -> None:
        for name in sorted(settings.keys() - RemoteSettings.__annotations__):
            reason = _WHY_NOT.get(name, f"the settings are {', '.join(RemoteSettings.__annotations__)}")
            raise TypeError(f"{type(self).__name__} takes no {name}=: {reason}.")
        super().__init__(
            RawRemoteAgent(service, settings.get("timeout", 600)),
            name=settings.get("name"),
            description=settings.get("description"),
            middleware=settings.get("middleware", ()),
            history=default_history() if settings.get("history") is None else settings["history"],
        )

    def __setattr__(self, name: str, value: object) -> None:
        """Refuse the settings that an `Agent` also takes as attributes, since here they would be ignored."""
        if name in _WHY_NOT or name == "middleware":
            raise TypeError(f"{type(self).__name__} takes no .{name}: {_WHY_NOT.get(name, 'use with_middleware()')}.")
        super().__setattr__(name, value)

    def __init_subclass__(cls) -> None:
        for name in vars(cls).keys() & {*_WHY_NOT, "middleware"}:
            raise TypeError(f"{cls.__name__} takes no .{name}: {_WHY_NOT.get(name, 'pass it to the constructor')}.")


class RawRemoteAgent:
    def __init__(self, service: Service, timeout: float | None) -> None:
        self.inner = service
        self._timeout = timeout

    def pending_in(self, session: HeldSession) -> list[PendingCall]:
        """The calls in the remote conversation's note. The first release kept them nowhere else."""
        return list(map(PendingCall.from_dict, conversation_with(self.inner.address, session).get("pending", ())))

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

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        self._check(ctx)
        turn = RemoteTurn(ctx, self.inner.address)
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
            if not (turn.pending or (ctx.run and ctx.run.session.is_kept)):
                await uninterrupted(self.inner.forget(turn))
        return turn.response()

    async def _converse(self, ctx: AgentContext, turn: RemoteTurn) -> None:
        repair = OutputRepair(ctx.output_type)
        if ctx.output_type is not None:
            schema = json.dumps(output_format(ctx.output_type).schema)
            ctx = ctx.add(instructions=f"Answer with nothing but JSON that fits this schema: {schema}")
        await self.inner.exchange(ctx, turn)
        while not turn.pending and (request := repair.request_for(turn.response())):
            await turn.ask_again(request)
            await self.inner.exchange(ctx.replace(messages=request, added_messages=(), approvals=None), turn)
