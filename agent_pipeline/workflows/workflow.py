"""A workflow: an async function as an agent."""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeAlias

from agent_pipeline import (
    AgentContext,
    AgentResponse,
    BaseAgent,
    FunctionContext,
    HeldSession,
    HistoryProvider,
    Limits,
    Message,
    Middleware,
    Suspended,
    ToolInvoker,
    ToolResult,
)
from agent_pipeline.kit import attach_work, default_history, json_value, last_input

from .flow import Flow, carry_out
from .replay import Replay

WorkflowFunction: TypeAlias = Callable[[Flow, str], Awaitable[Any]]
_NEW_INPUT = "begins_input"
"""The key, in a message's metadata, that sets an input apart from the unanswered one before it."""


class Workflow(BaseAgent):
    """An agent whose control flow is plain Python. Its steps are saved, so it can wait for days and survive a crash.

    Args:
        function: Gets a `Flow` and the input's text. What it returns is the answer, as JSON unless it is a string.
        name: In place of the function's.
        description: In place of the function's docstring.
        middleware: Runs once per run.
        function_middleware: Runs once per `flow.call`.
        limits: For all the steps together. There are none by default, but each agent keeps its own.
        history: Keeps the sessions, with their steps. In memory by default.
    """

    def __init__(
        self,
        function: WorkflowFunction,
        *,
        name: str | None = None,
        description: str | None = None,
        middleware: Iterable[Middleware[AgentContext, AgentResponse]] = (),
        function_middleware: Iterable[Middleware[FunctionContext, ToolResult]] = (),
        limits: Limits | None = None,
        history: HistoryProvider | None = None,
    ) -> None:
        _check_function(function)
        if not isinstance(limits, Limits | None):
            raise TypeError(f"limits= takes a Limits, not a {type(limits).__name__}.")
        docstring = inspect.getdoc(function) if inspect.isroutine(function) else None
        super().__init__(
            _RawWorkflow(function, ToolInvoker(function_middleware), limits),
            name=name or vars(type(self)).get("name") or getattr(function, "__name__", "workflow"),
            description=description or self.description or docstring,
            middleware=middleware,
            history=default_history() if history is None else history,
        )


class _RawWorkflow:
    def __init__(self, function: WorkflowFunction, invoker: ToolInvoker, limits: Limits | None) -> None:
        self._function = function
        self._invoker = invoker
        self._limits = limits

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        assert ctx.run is not None
        run, session = ctx.run, ctx.run.session
        run.meter.limits = self._limits
        input, position = _input_of(session)
        text = "\n\n".join(message.text for message in input)
        steps = session.thread(f"workflow:{position}")  # So a new run replays nothing.
        context = self._invoker.context_for(ctx).replace(steps=steps)
        flow = Flow(ctx, context, input, Replay(steps, position, context.decisions))
        try:
            value = await carry_out(flow, lambda flow: self._function(flow, text))
            if run.loop.error:  # The limit of tool calls ends the run, whatever the function has caught.
                raise run.loop.error
        except Suspended as suspended:
            run.pending = suspended.pending
            return run.response()
        except BaseException as error:
            attach_work(error, run.response())  # In place of the work of the agent that raised it.
            raise
        return run.response().replace(messages=[Message("assistant", _as_text(value))])


def _input_of(session: HeldSession) -> tuple[Sequence[Message], int]:
    """The user's messages that began this run, and the position in the conversation at which they end."""
    if session.opening and session.messages and session.messages[-1].role == session.opening[0].role == "user":
        session.opening[0] = session.opening[0].with_metadata(**{_NEW_INPUT: True})
    messages = [*session.messages, *session.opening]
    start, end = last_input(messages)
    start = max((index for index in range(start, end) if _NEW_INPUT in messages[index].metadata), default=start)
    return messages[start:end], session.start + end


def _as_text(value: object) -> str:
    if isinstance(value, AgentResponse):
        return value.text
    return value if isinstance(value, str) else json.dumps(json_value(value), ensure_ascii=False)


def _check_function(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind("flow", "text")
        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    except TypeError:
        is_async = False
    if not is_async:
        raise TypeError(f"A workflow is made from `async def name(flow, text)`, not from {function!r}.")
