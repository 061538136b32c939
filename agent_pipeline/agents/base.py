"""What every kind of agent offers its callers."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypedDict, TypeVar, Unpack, overload

from ..contracts.closing import Closing, close
from ..contracts.contexts import AgentContext
from ..contracts.middleware import Middleware
from ..contracts.protocols import SupportsAgentRespond
from ..middleware.layers import AgentMiddlewareLayer
from ..middleware.relay import Relay
from ..sessions.history import HistoryProvider
from ..sessions.layer import SessionLayer
from ..telemetry.layers import AgentTelemetryLayer
from ..tools.tool import Deps, Tool, ToolSettings
from ..values.decisions import Decision, PendingCall
from ..values.errors import AgentError, ModelError
from ..values.interruptions import attach_work
from ..values.messages import Input, Message
from ..values.options import ChatOptions
from ..values.output import output_format
from ..values.pairing import FROM_AGENT
from ..values.responses import AgentResponse, Emit
from .agent_tool import AgentTool
from .blocking import sync
from .stream import AgentStream

T = TypeVar("T")
Approvals = Mapping[str, Decision]
_EMPTY = AgentContext()


class RunArguments(TypedDict, Generic[Deps], total=False):
    """The keywords of `run`, `stream`, `resume` and their like. An override of `run` passes them all on.

    Attributes:
        user: Who is asking. A session begun by a user serves only that user.
        deps: Anything that tools and middleware need, such as a database.
        options: Overrides the agent's options field by field.
        nested: Whether a stream also yields the updates from within tool calls and other agents.
        emit: Takes the updates. `stream` sets it.
        context: What an enclosing agent has added. `with_middleware` and `as_tool` set it.
    """

    user: str | None
    deps: Deps
    options: ChatOptions | None
    nested: bool
    emit: Emit | None
    context: AgentContext


class BaseAgent(Closing, Generic[Deps]):
    """Any kind of agent: middleware, telemetry and a session around a raw agent, which needs only `respond(ctx)`.

    Args:
        inner: The raw agent.
        name: Names the agent in telemetry, in nested streams and as a tool.
        description: Tells another agent what this one is for.
        middleware: Runs once per run. The first is the outermost.
        history: Keeps the agent's sessions, with their state and pending calls. In memory by default.
    """

    name: str = "agent"
    description: str = ""

    def __init__(
        self,
        inner: SupportsAgentRespond,
        *,
        name: str | None = None,
        description: str | None = None,
        middleware: Iterable[Middleware[AgentContext, AgentResponse]] = (),
        history: HistoryProvider | None = None,
    ) -> None:
        vars(self).update({key: text for key, text in (("name", name), ("description", description)) if text})
        self._session_layer = SessionLayer(inner, history, name=self.name)
        traced = AgentTelemetryLayer(self._session_layer, name=self.name, description=self.description)
        self._stack = AgentMiddlewareLayer(traced, middleware)

    @cached_property  # Unlike a property, it leaves a subclass free to have a `history` of its own.
    def history(self) -> HistoryProvider:
        """Where this agent's sessions are kept."""
        return self._session_layer.history

    @property
    def takes_files(self) -> bool:
        """Whether it has a tool that takes files. An agent that calls this one is then shown their references."""
        try:
            return bool(getattr(self._session_layer.inner, "takes_files", False))
        except AgentError:  # A toolset is not connected yet.
            return False

    async def pending(self, session: str, *, user: str | None = None) -> Sequence[PendingCall]:
        """The calls that wait for approval or for an answer in a session. Nothing is run."""
        return await self._session_layer.pending(session, user)

    async def get_state(self, session: str, *, user: str | None = None) -> dict[str, Any]:
        """The values that tools and middleware have saved in a session's state. Nothing is run."""
        return await self._session_layer.get_state(session, user)

    @overload
    async def run(
        self, input: Input, *, output_type: type[T], session: str | None = None, **kwargs: Unpack[RunArguments[Deps]]
    ) -> AgentResponse[T]: ...
    @overload
    async def run(
        self, input: Input, *, output_type: Any = None, session: str | None = None, **kwargs: Unpack[RunArguments[Deps]]
    ) -> AgentResponse: ...
    async def run(self, input: Input, **kwargs: Any) -> AgentResponse:
        """Answer `input`, within `session` if one is given, and as an `output_type` if one is given."""
        ctx = _context(kwargs, messages=input, approvals=None)
        if not ctx.messages:
            raise ValueError("The input is empty. To go on with an interrupted run, call resume(session).")
        return await self._start(ctx)

    @overload
    async def resume(
        self,
        session: str,
        approvals: Approvals | None = None,
        *,
        output_type: type[T],
        **kwargs: Unpack[RunArguments[Deps]],
    ) -> AgentResponse[T]: ...
    @overload
    async def resume(
        self,
        session: str,
        approvals: Approvals | None = None,
        *,
        output_type: Any = None,
        **kwargs: Unpack[RunArguments[Deps]],
    ) -> AgentResponse: ...
    async def resume(self, session: str, approvals: Approvals | None = None, **kwargs: Any) -> AgentResponse:
        """Go on with a run that waits for a person or was interrupted.

        Args:
            session: The run's session.
            approvals: By call id: an `Approve`, a `Refuse` or an `Answer`. `True` approves, `False` refuses, and a
                string refuses with that reason.
            **kwargs: As for `run`.
        """
        if not isinstance(approvals, Mapping | None):
            raise TypeError("approvals maps call ids to decisions, as in {call.id: True}.")
        return await self._start(_context(kwargs | {"session": session}, messages=(), approvals=dict(approvals or {})))

    @overload
    def stream(
        self, input: Input, *, output_type: type[T], session: str | None = None, **kwargs: Unpack[RunArguments[Deps]]
    ) -> AgentStream[T]: ...
    @overload
    def stream(
        self, input: Input, *, output_type: Any = None, session: str | None = None, **kwargs: Unpack[RunArguments[Deps]]
    ) -> AgentStream: ...
    def stream(self, input: Input, **kwargs: Any) -> AgentStream:
        """`run` with a listener: `async with agent.stream(...) as stream`, then `async for update in stream`.

        In a script, leave out both words `async`.
        """
        return AgentStream(lambda emit: self.run(input, emit=emit, **kwargs), kwargs.get("output_type"))

    @overload
    def stream_resume(
        self,
        session: str,
        approvals: Approvals | None = None,
        *,
        output_type: type[T],
        **kwargs: Unpack[RunArguments[Deps]],
    ) -> AgentStream[T]: ...
    @overload
    def stream_resume(
        self,
        session: str,
        approvals: Approvals | None = None,
        *,
        output_type: Any = None,
        **kwargs: Unpack[RunArguments[Deps]],
    ) -> AgentStream: ...
    def stream_resume(self, session: str, approvals: Approvals | None = None, **kwargs: Any) -> AgentStream:
        """`resume` with a listener."""
        return AgentStream(lambda emit: self.resume(session, approvals, emit=emit, **kwargs), kwargs.get("output_type"))

    @overload
    def run_sync(
        self, input: Input, *, output_type: type[T], session: str | None = None, **kwargs: Unpack[RunArguments[Deps]]
    ) -> AgentResponse[T]: ...
    @overload
    def run_sync(
        self, input: Input, *, output_type: Any = None, session: str | None = None, **kwargs: Unpack[RunArguments[Deps]]
    ) -> AgentResponse: ...
    def run_sync(self, input: Input, **kwargs: Any) -> AgentResponse:
        """`run` for scripts. This is short for `sync(agent.run(...))`."""
        return sync(self.run(input, **kwargs))

    @overload
    def resume_sync(
        self,
        session: str,
        approvals: Approvals | None = None,
        *,
        output_type: type[T],
        **kwargs: Unpack[RunArguments[Deps]],
    ) -> AgentResponse[T]: ...
    @overload
    def resume_sync(
        self,
        session: str,
        approvals: Approvals | None = None,
        *,
        output_type: Any = None,
        **kwargs: Unpack[RunArguments[Deps]],
    ) -> AgentResponse: ...
    def resume_sync(self, session: str, approvals: Approvals | None = None, **kwargs: Any) -> AgentResponse:
        """`resume` for scripts. This is short for `sync(agent.resume(...))`."""
        return sync(self.resume(session, approvals, **kwargs))

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """The agent as a layer. It goes through `run` or `resume`, so that a subclass's override holds."""
        # Only what a caller has given, since an override may give the rest.
        kwargs = {name: value for name in _CALLERS_FIELDS if (value := getattr(ctx, name)) is not getattr(_EMPTY, name)}
        response: AgentResponse
        if ctx.approvals is None:
            response = await self.run(_as_typed(ctx.messages), context=ctx, **kwargs)
        else:
            response = await self.resume(kwargs.pop("session", None), ctx.approvals, context=ctx, **kwargs)
        return response

    def with_middleware(self, *middleware: Middleware[AgentContext, AgentResponse]) -> BaseAgent[Deps]:
        """A new agent that is this one inside more middleware."""
        return _WrappedAgent(self, middleware)

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        output_type: Any = None,
        keep_session: bool = False,
        **settings: Unpack[ToolSettings],
    ) -> Tool:
        """This agent as a tool for another. It gets the caller's `user`, `deps` and state, and saves its steps there.

        Args:
            name: In place of the agent's.
            description: In place of the agent's.
            output_type: What the tool returns, in place of text.
            keep_session: Whether all calls from one session are one conversation. Otherwise each is a new one.
            **settings: As for any tool.
        """
        return AgentTool(
            self, name or self.name, description or self.description, output_type, keep_session, **settings
        )

    async def aclose(self) -> None:
        """Close the client's connections. Toolsets and context providers stay their maker's."""
        await close(self._stack)

    async def _start(self, ctx: AgentContext) -> AgentResponse:
        if ctx.emit is None:
            return _with_output(await self._stack.respond(ctx), ctx)
        relay = Relay.over(ctx.emit)
        since = len(relay.sent)
        response = await self._stack.respond(ctx.replace(emit=relay))
        await relay.settle(since, response.messages, f"The agent {self.name}")
        return _with_output(response, ctx)


class _WrappedAgent(BaseAgent[Any]):
    def __init__(self, agent: BaseAgent, middleware: Iterable[Middleware[AgentContext, AgentResponse]]) -> None:
        # No telemetry layer: the wrapped agent has its own.
        self.name, self.description = agent.name, agent.description
        self._stack = AgentMiddlewareLayer(agent, middleware)
        self._agent = agent

    @cached_property
    def history(self) -> HistoryProvider:
        return self._agent.history

    @property
    def takes_files(self) -> bool:
        return self._agent.takes_files

    @property
    def takes_tools(self) -> bool:
        return getattr(self._agent, "takes_tools", True)

    async def pending(self, session: str, *, user: str | None = None) -> Sequence[PendingCall]:
        return await self._agent.pending(session, user=user)

    async def get_state(self, session: str, *, user: str | None = None) -> dict[str, Any]:
        return await self._agent.get_state(session, user=user)

    def __getattr__(self, name: str) -> Any:
        """Other methods of the wrapped agent might run it, and so bypass the middleware."""
        raise AttributeError(f"An agent made by with_middleware has no {name!r}. Use the original for that.")


_CALLERS_FIELDS = ("session", "user", "deps", "options", "output_type", "emit", "nested")


def _context(kwargs: dict[str, Any], **fields: Any) -> AgentContext:
    base: AgentContext = kwargs.pop("context", _EMPTY)
    if unknown := kwargs.keys() - _CALLERS_FIELDS:
        raise TypeError(f"Unknown argument {min(unknown)!r}. A run takes: {', '.join(_CALLERS_FIELDS)}.")
    for name in ("session", "user"):
        if (value := kwargs.get(name)) is not None and not (isinstance(value, str) and value):
            raise TypeError(f"{name}= takes a string that is not empty, not {value!r}.")
    if not isinstance(kwargs.get("output_type"), Hashable):
        raise TypeError("output_type= takes a type, such as a pydantic model, and not a schema or an instance.")
    if not isinstance(kwargs.get("options"), ChatOptions | None):
        raise TypeError("options= takes a ChatOptions, such as ChatOptions(temperature=0).")
    ctx = base.replace(**kwargs, **fields, run=base.run)
    if base.messages and FROM_AGENT in base.messages[0].metadata:  # An override of `run` got the input as plain text.
        return ctx.replace(messages=[message.with_metadata(**{FROM_AGENT: True}) for message in ctx.messages])
    return ctx


def _as_typed(messages: Any) -> Input:
    """A lone text as the string that it began as, which is what an override of `run` expects."""
    is_plain = len(messages) == 1 and messages[0].metadata.keys() <= {FROM_AGENT}
    if is_plain and messages[0] == Message("user", messages[0].text):
        messages = messages[0].text
    input: Input = messages
    return input


def _with_output(response: AgentResponse, ctx: AgentContext) -> AgentResponse:
    """Read the output anew where a middleware or a remote agent gave the answer."""
    if (output_type := ctx.output_type) is None or response.output is not None or response.status != "completed":
        return response
    if ctx.run and ctx.run.goes_on and response.messages and response.messages[-1].role == "tool":
        return response  # The agent has handed over, and the next one gives the answer.
    try:
        return response.replace(output=output_format(output_type).parse(response.text))
    except ValueError as problem:
        error = ModelError(f"The answer is not a valid {output_format(output_type).name}: {problem}")
    attach_work(error, response)
    raise error
