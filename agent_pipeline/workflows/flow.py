"""What a workflow's function makes its steps with."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, overload

from typing_extensions import TypeVar

from agent_pipeline import (
    AgentContext,
    AgentError,
    AgentResponse,
    BaseAgent,
    Input,
    Message,
    SessionError,
    Suspended,
    Tool,
    ToolContext,
    ToolError,
)
from agent_pipeline.kit import all_or_none, as_messages, as_tools, output_format, uninterrupted

from .identity import branch_labels
from .replay import Branch, Replay
from .saved_values import with_json_arguments
from .steps import Briefed, ask_person, call_tool, run_agent

T = TypeVar("T")
Deps = TypeVar("Deps", default=Any)
_branch: ContextVar[Branch] = ContextVar("workflow_branch")


class Flow(Generic[Deps]):
    """The first argument of a workflow's function. Each step is saved, and `resume` replays it from there.

    Attributes:
        session: The run's session.
        user: Who is asking.
        deps: What the run was given as `deps=`.
        input: The run's input as messages, with any images and files.
    """

    def __init__(self, ctx: AgentContext, context: ToolContext[Deps], input: Sequence[Message], replay: Replay) -> None:
        self.session = context.session
        self.user = context.user
        self.deps = context.deps
        self.input = tuple(input)
        self._ctx = ctx
        self._context = context
        self._replay = replay
        self._is_over = False
        self._tasks_in_steps: set[asyncio.Task[Any] | None] = set()

    @overload
    async def run(self, agent: BaseAgent, input: Input, *, output_type: type[T]) -> AgentResponse[T]: ...
    @overload
    async def run(self, agent: BaseAgent, input: Input, *, output_type: Any = None) -> AgentResponse: ...
    async def run(self, agent: BaseAgent, input: Input, *, output_type: Any = None) -> AgentResponse:
        """Run an agent in a conversation of its own. Its pending calls are the workflow's."""
        if not isinstance(agent, BaseAgent):
            raise TypeError(f"flow.run takes an agent, not {agent!r}. For a tool or a function, use flow.call.")
        if agent.name == BaseAgent.name:
            raise ValueError("An agent in a workflow needs a name=, by which its saved steps are known.")
        if not (messages := as_messages(input)):
            raise ValueError(f"The input for {agent.name} is empty.")
        said = [(message.role, message.to_dict()["parts"]) for message in messages]
        arguments = said, None if output_type is None else output_format(output_type).name
        work = partial(run_agent, Briefed(agent, self._ctx), messages, output_type)
        return await self._step(f"flow.run({agent.name})", arguments, work, goes_on_after_error=True)

    @overload
    async def call(self, tool: Callable[..., Awaitable[T]], /, **arguments: Any) -> T: ...
    @overload
    async def call(self, tool: Callable[..., T], /, **arguments: Any) -> T: ...
    @overload
    async def call(self, tool: Tool, /, **arguments: Any) -> Any: ...
    async def call(self, tool: Tool | Callable[..., Any], /, **arguments: Any) -> Any:
        """Call a tool or a function, and return its value. The arguments and the value are saved as JSON.

        Raises:
            ToolError: The call failed or was refused, or a crash cut it off and it is not `idempotent`.
        """
        if not isinstance(tool, Tool):
            if not callable(tool):
                raise TypeError(f"flow.call takes a tool or a function, not {tool!r}. For an agent, use flow.run.")
            [tool] = as_tools([tool])
        work = partial(call_tool, *with_json_arguments(tool, arguments))
        return await self._step(f"flow.call({tool.name})", arguments, work)

    @overload
    async def ask(self, question: str) -> str: ...
    @overload
    async def ask(self, question: str, answer_type: type[T]) -> T: ...
    @overload
    async def ask(self, question: str, answer_type: Any) -> Any: ...
    async def ask(self, question: str, answer_type: Any = str) -> Any:
        """Pause until a person gives an `Answer`, and return its value. A refusal is a `ToolError`."""
        if not isinstance(question, str):
            raise TypeError(f"flow.ask takes the question as a string, not as a {type(question).__name__}.")
        arguments = question, output_format(answer_type).name
        return await self._step("flow.ask", arguments, partial(ask_person, question, answer_type))

    async def gather(self, *steps: Awaitable[T]) -> list[T]:
        """Run steps, or any coroutines that use this flow, at the same time, and return their results in order.

        No branch is cut off because another fails or pauses. When all have ended, the first error is raised.
        """
        try:
            if not all(map(inspect.isawaitable, steps)):
                raise TypeError("flow.gather takes steps that are not awaited yet, as in flow.gather(*steps).")
            return await self._gather(self._current_branch(), steps) if steps else []
        finally:
            for step in steps:
                if inspect.iscoroutine(step):
                    step.close()  # Or Python warns of those that never began.

    async def _gather(self, parent: Branch, steps: Sequence[Awaitable[T]]) -> list[T]:
        labels = branch_labels(parent.label, steps)
        branches = [Branch(label, f"{parent.place}.{index}") for index, label in enumerate(labels)]
        unfinished = set(branches)

        async def follow(branch: Branch, step: Awaitable[T]) -> tuple[Any, Exception | None]:
            try:
                return await _in_branch(branch, step), None
            except Exception as error:
                return None, error
            finally:
                unfinished.discard(branch)
                if not unfinished:  # At once, so that there is no moment at which nothing seems to run.
                    self._replay.start(parent)
                self._replay.stop(branch)

        for branch in branches:
            self._replay.start(branch)
        self._replay.stop(parent)
        try:
            outcomes = await all_or_none(*map(follow, branches, steps))
        finally:
            self._replay.start(parent)
            for branch in unfinished:  # They were cancelled before they began.
                self._replay.stop(branch)
        if error := self._replay.failure or next((error for _, error in outcomes if error), None):
            raise error
        if pending := [call for branch in branches for call in branch.pending]:
            parent.pending += tuple(pending)
            raise Suspended(pending)
        return [value for value, _ in outcomes]

    async def _step(
        self,
        description: str,
        arguments: object,
        work: Callable[[ToolContext, str], Awaitable[T]],
        *,
        goes_on_after_error: bool = False,
    ) -> T:
        branch, replay = self._current_branch(), self._replay
        key = await replay.key_for(branch, description, arguments)
        if replay.failure:
            raise replay.failure
        self._tasks_in_steps.add(task := asyncio.current_task())
        try:
            return await work(self._context, str(key))
        except Suspended as suspended:
            await asyncio.sleep(0)  # Steps that asyncio.gather has started in this same branch may begin first.
            branch.pending += suspended.pending
            raise
        except SessionError as error:
            replay.failure = replay.failure or error
            raise
        except (Exception, asyncio.CancelledError) as error:
            if goes_on_after_error and not isinstance(error, ToolError):
                replay.keep_for_retry(branch, key)
            raise
        finally:
            self._tasks_in_steps.discard(task)

    def _current_branch(self) -> Branch:
        """Raises if the branch may make no further step, as in a `finally` block after a pause."""
        if (branch := _branch.get(None)) and branch.pending:
            raise Suspended(branch.pending)
        if branch is None or self._is_over:
            raise AgentError("A flow makes steps only while its workflow's function runs.")
        if self._replay.failure:
            raise self._replay.failure
        return branch


async def carry_out(flow: Flow, function: Callable[[Flow], Awaitable[T]]) -> T:
    """Run a workflow's function to its end, or raise `Suspended` with all the calls for which it has paused."""
    root, replay = Branch(), flow._replay
    replay.start(root)
    try:
        value: T = await _in_branch(root, function(flow))
    except Exception:
        if not replay.failure:
            raise
    finally:
        flow._is_over = True
        replay.close()
        await _finish_stray_steps(flow._tasks_in_steps)
    if replay.failure:
        raise replay.failure
    if root.pending:
        raise Suspended(root.pending)
    return value


async def _in_branch(branch: Branch, work: Awaitable[Any]) -> Any:
    """A branch that has paused stays paused, whatever its code raises or returns afterwards."""
    token = _branch.set(branch)
    try:
        return await work
    except (Exception, Suspended, BaseExceptionGroup):
        if not branch.pending:
            raise
    finally:
        _branch.reset(token)


async def _finish_stray_steps(tasks: set[asyncio.Task[Any] | None]) -> None:
    """Steps in tasks that the function has left behind must not write once the run has let go of its session."""
    strays = [task for task in tasks if task]
    current = asyncio.current_task()
    try:
        if strays and not (current and current.cancelling()):
            await asyncio.wait(strays)
    finally:
        if strays := [task for task in strays if task.cancel()]:
            await uninterrupted(asyncio.wait(strays))
