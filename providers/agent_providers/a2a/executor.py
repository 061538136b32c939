"""One of our runs for each message that a server gets."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from logging import getLogger
from typing import Any
from urllib.parse import quote

from a2a import types
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.context import ServerCallContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import TaskState

from agent_pipeline import AgentContext, AgentError, AgentResponse, BaseAgent, PendingCall, SessionError
from agent_pipeline.kit import is_telemetry_enabled, work_done

from ..remote.history_bound import HistoryBound
from ..remote.server import UUID, public_words
from .approvals import read_pending, write_pending
from .caller_message import with_message
from .parts import write_part
from .usage import write_outcome
from .writer import ArtifactWriter, write_whole

logger = getLogger("agent_pipeline")
_STREAMING_METHODS = ("SendStreamingMessage", "message/stream")


def session_of(context_id: str, context: ServerCallContext) -> tuple[str, str | None]:
    """A context's session and user. Callers choose their ids, so the prefix keeps them out of all other sessions."""
    user = context.user.user_name
    return f"a2a/{quote(user, safe='')}/{quote(context_id, safe='')}", user or None


class Executor(AgentExecutor):
    """`end_outdated_tasks` is told which calls still wait in a context, after a run has settled another task's."""

    def __init__(
        self,
        agent: BaseAgent,
        deps: Any,
        bound: HistoryBound,
        end_outdated_tasks: Callable[[Collection[str], str, ServerCallContext], Awaitable[None]],
    ) -> None:
        self._agent = agent
        self._deps = deps
        self._bound = bound
        self._end_outdated_tasks = end_outdated_tasks

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        asked = read_pending(context.current_task.status.message) if context.current_task else []
        if context.current_task is None:
            status = types.TaskStatus(state=TaskState.TASK_STATE_SUBMITTED)
            await event_queue.enqueue_event(
                types.Task(id=task.task_id, context_id=task.context_id, status=status, history=[context.message])
            )
        await task.start_work()
        try:
            with _in_callers_trace(context.call_context.state["headers"]):
                response = await self._respond(context, task, asked)
        except Exception as error:
            logger.exception("The agent %s failed", self._agent.name)
            outcome = write_outcome(work_done(error))
            # A decision that does not fit spends nothing, so the task asks again.
            if asked and isinstance(error, SessionError) and (pending := await self._still_waiting(context, asked)):
                message = write_pending(task.new_agent_message([]), pending, public_words(error))
                await task.update_status(TaskState.TASK_STATE_INPUT_REQUIRED, message, metadata=outcome)
            else:
                message = task.new_agent_message([write_part(public_words(error))])
                await task.update_status(TaskState.TASK_STATE_FAILED, message, metadata=outcome)
        else:
            question = write_pending(task.new_agent_message([]), response.pending) if response.pending else None
            state = TaskState.TASK_STATE_INPUT_REQUIRED if response.pending else TaskState.TASK_STATE_COMPLETED
            await task.update_status(state, question, metadata=write_outcome(response))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """Only the status is set here. The SDK then cancels `execute`, and with it the run."""
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _respond(self, context: RequestContext, task: TaskUpdater, asked: list[PendingCall]) -> AgentResponse:
        assert context.message
        session, user = session_of(task.context_id, context.call_context)
        if not user and not UUID.search(task.context_id):  # Otherwise all who chose "1" would share a conversation.
            raise AgentError("Without authentication, a context id must hold a random UUID. Leave it out to get one.")
        waiting = await self._agent.pending(session, user=user)
        ctx = AgentContext(session=session, user=user, deps=self._deps)
        ctx = await with_message(ctx, context.message, self._agent, waiting, asked)
        async with self._bound.around_run(session, has_input=ctx.approvals is None):
            if context.call_context.state.get("method") in _STREAMING_METHODS:
                async with ArtifactWriter(task) as writer:
                    response = await self._agent.respond(ctx.replace(emit=writer.take))
            else:
                response = await self._agent.respond(ctx)
                await write_whole(task, response)
        if any(call not in asked for call in waiting):
            ids = {call.id for call in response.pending}
            await self._end_outdated_tasks(ids, task.context_id, context.call_context)
        return response

    async def _still_waiting(self, context: RequestContext, asked: list[PendingCall]) -> Sequence[PendingCall]:
        assert context.context_id
        session, user = session_of(context.context_id, context.call_context)
        try:
            waiting = await self._agent.pending(session, user=user)
        except SessionError:  # The store is away, so nothing was spent.
            return asked
        return waiting if any(call in asked for call in waiting) else ()


@contextmanager
def _in_callers_trace(headers: dict[str, str]) -> Iterator[None]:
    if not is_telemetry_enabled() or "traceparent" not in headers:
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)
