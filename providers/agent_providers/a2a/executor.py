"""One of our runs for each message that a server gets."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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
from .approvals import APPROVALS, read_pending, write_pending
from .caller_message import with_message
from .errors import AuthorizationRequiredError, TaskRejectedError
from .outcome import write_outcome
from .parts import JSON, data_under, write_part
from .writer import ArtifactWriter, answer_parts

logger = getLogger("agent_pipeline")
_STREAMING_METHODS = ("SendStreamingMessage", "message/stream")

DIRECT_REPLY = "agent_pipeline.direct_reply"
"""In the state of a call: the parts of the message that its caller gets in place of the task."""


@dataclass(frozen=True)
class Served:
    """An agent, with the server's settings for its runs."""

    agent: BaseAgent
    bound: HistoryBound
    deps: Any
    output_type: Any
    as_message: Callable[[AgentResponse], bool] | None


def session_of(context_id: str, context: ServerCallContext) -> tuple[str, str | None]:
    """A context's session and user. Callers choose their ids, so the prefix keeps them out of all other sessions."""
    user = context.user.user_name
    return f"a2a/{quote(user, safe='')}/{quote(context_id, safe='')}", user or None


class Executor(AgentExecutor):
    """`end_outdated_tasks` is told which calls still wait in a context, after a task's run has settled some."""

    def __init__(
        self,
        served: Served,
        end_outdated_tasks: Callable[[Collection[str], TaskUpdater, ServerCallContext], Awaitable[None]],
    ) -> None:
        self._served = served
        self._agent = served.agent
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
        except TaskRejectedError as error:
            message = task.new_agent_message([write_part(str(error))])
            await task.update_status(TaskState.TASK_STATE_REJECTED, message, metadata=write_outcome(work_done(error)))
        except AuthorizationRequiredError as error:
            message = task.new_agent_message([write_part(str(error))])
            if pending := await self._still_waiting(context, asked):
                message = write_pending(task.new_agent_message([]), pending, str(error))
            outcome = write_outcome(work_done(error))
            await task.update_status(TaskState.TASK_STATE_AUTH_REQUIRED, message, metadata=outcome)
        except Exception as error:
            logger.exception("The agent %s failed", self._agent.name)
            outcome = write_outcome(work_done(error))
            # A decision that does not fit spends nothing, so the task asks again.
            if isinstance(error, SessionError) and (pending := await self._still_waiting(context, asked)):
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
        ctx = AgentContext(session=session, user=user, deps=self._served.deps, output_type=self._served.output_type)
        ctx = await with_message(ctx, context.message, self._agent, waiting, asked)
        async with self._served.bound.around_run(session, has_input=ctx.approvals is None):
            response = await self._run(ctx, context, task)
        if waiting:
            await self._end_outdated_tasks({call.id for call in response.pending}, task, context.call_context)
        return response

    async def _run(self, ctx: AgentContext, context: RequestContext, task: TaskUpdater) -> AgentResponse:
        """Run the agent, and send its answer in the form that the request calls for."""
        wishes = context.configuration or types.SendMessageConfiguration()
        is_streamed = context.call_context.state.get("method") in _STREAMING_METHODS
        is_blocking = not is_streamed and not wishes.return_immediately
        # Callers who stream or poll must ask for data. `A2AAgent` would join it to the text, and so read it twice.
        takes_data = JSON in wishes.accepted_output_modes if wishes.accepted_output_modes else is_blocking
        with_data = takes_data and self._served.output_type is not None  # Only then does the card offer data.
        if is_streamed:
            async with ArtifactWriter(task) as writer:
                response = await self._agent.respond(ctx.replace(emit=writer.take))
                if response.output is not None and (with_data or not response.text):
                    await writer.end_with(answer_parts(response, with_data=with_data))
            return response
        response = await self._agent.respond(ctx)
        if parts := answer_parts(response, with_data=with_data):
            await task.add_artifact(parts, name="answer", last_chunk=True)
            is_first_and_last = context.current_task is None and not response.pending
            if is_blocking and is_first_and_last and self._served.as_message and self._served.as_message(response):
                context.call_context.state[DIRECT_REPLY] = parts
        return response

    async def _still_waiting(self, context: RequestContext, asked: list[PendingCall]) -> Sequence[PendingCall]:
        """All that waits, if the task asks about some of it. The message counts too, since a task can be lost."""
        assert context.context_id and context.message
        decided = given if isinstance(given := data_under(APPROVALS, context.message), dict) else {}
        if not (asked or decided):
            return ()
        session, user = session_of(context.context_id, context.call_context)
        try:
            waiting = await self._agent.pending(session, user=user)
        except SessionError:  # The store is away, so nothing was spent.
            return asked
        return waiting if any(call in asked or call.id in decided for call in waiting) else ()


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
