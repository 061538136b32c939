"""One of our runs for each message that a server gets."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from logging import getLogger
from typing import Any
from urllib.parse import quote

from a2a import types
from a2a.helpers import new_data_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import TaskState

from agent_pipeline import AgentContext, AgentError, AgentResponse, BaseAgent, SessionError
from agent_pipeline.kit import is_enabled

from ..remote.history_bound import HistoryBound
from ..remote.server import UUID, public_words
from .parts import APPROVALS, OUTCOME, PENDING, data_under, read_parts, write_part
from .writer import ArtifactWriter, write_whole

logger = getLogger("agent_pipeline")
_STREAMING_METHODS = ("SendStreamingMessage", "message/stream")


class Executor(AgentExecutor):
    def __init__(self, agent: BaseAgent, deps: Any, bound: HistoryBound) -> None:
        self._agent = agent
        self._deps = deps
        self._bound = bound

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        earlier = context.current_task.status if context.current_task else None
        if earlier is None:
            status = types.TaskStatus(state=TaskState.TASK_STATE_SUBMITTED)
            await event_queue.enqueue_event(
                types.Task(id=task.task_id, context_id=task.context_id, status=status, history=[context.message])
            )
        await task.start_work()
        try:
            with _in_callers_trace(context.call_context.state["headers"]):
                response = await self._respond(context, task)
        except Exception as error:
            logger.exception("The agent %s failed", self._agent.name)
            pending = data_under(PENDING, earlier.message) if earlier else None
            if pending and isinstance(error, SessionError):  # A faulty decision loses nothing.
                await task.requires_input(_ask(task, public_words(error), pending))
            else:
                await task.failed(task.new_agent_message([write_part(public_words(error))]))
        else:
            await _conclude(task, response)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The SDK cancels `execute` after this, and so the run."""
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _respond(self, context: RequestContext, task: TaskUpdater) -> AgentResponse:
        ctx = self._agent_context(context)
        assert ctx.session
        async with self._bound.around_run(ctx.session, has_input=ctx.approvals is None):
            if context.call_context.state.get("method") in _STREAMING_METHODS:
                async with ArtifactWriter(task) as writer:
                    return await self._agent.respond(ctx.replace(emit=writer.take))
            response = await self._agent.respond(ctx)
        await write_whole(task, response)
        return response

    def _agent_context(self, context: RequestContext) -> AgentContext:
        assert context.message and context.context_id
        user, parts = context.call_context.user.user_name, context.message.parts
        if any(part.url and not part.url.startswith(("http://", "https://", "data:")) for part in parts):
            raise AgentError("A file's URL must be http, https or data. Otherwise send its bytes.")
        if not user and not UUID.search(context.context_id):  # Or all who chose "1" would share a conversation.
            raise AgentError("Without authentication, a context id must hold a random UUID. Leave it out to get one.")
        # Callers choose their context ids. So one must not name another user's session, or one that is not A2A's.
        session = f"a2a/{quote(user, safe='')}/{quote(context.context_id, safe='')}"
        ctx = AgentContext(session=session, user=user or None, deps=self._deps)
        if isinstance(approvals := data_under(APPROVALS, context.message), dict):
            return ctx.replace(approvals=approvals)
        if not (input := read_parts(parts)):
            raise AgentError("The message has no input. Send text, a file or data.")
        return ctx.replace(messages=input)


async def _conclude(task: TaskUpdater, response: AgentResponse) -> None:
    outcome = {OUTCOME: {"usage": asdict(response.usage), "finish_reason": response.finish_reason}}
    if not response.pending:
        return await task.update_status(TaskState.TASK_STATE_COMPLETED, metadata=outcome)
    calls = [{"id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)} for call in response.pending]
    names = ", ".join(call.name for call in response.pending)
    question = _ask(task, f'{names} needs approval. Send the data {{"{APPROVALS}": {{"<id>": true}}}}.', calls)
    return await task.update_status(TaskState.TASK_STATE_INPUT_REQUIRED, question, metadata=outcome)


def _ask(task: TaskUpdater, text: str, calls: list[dict[str, str]]) -> types.Message:
    return task.new_agent_message([write_part(text), new_data_part({PENDING: calls})])


@contextmanager
def _in_callers_trace(headers: dict[str, str]) -> Iterator[None]:
    if not is_enabled() or "traceparent" not in headers:
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)
