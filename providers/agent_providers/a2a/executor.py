"""One of our runs for each message that a server gets."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from logging import getLogger
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from a2a import types
from a2a.helpers import new_data_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.tasks import TaskUpdater
from a2a.types import TaskState

from agent_pipeline import (
    AgentContext,
    AgentError,
    AgentResponse,
    BaseAgent,
    ModelError,
    SessionError,
    Text,
    ToolCall,
    Update,
)
from agent_pipeline.parts import Media
from agent_pipeline.telemetry.spans import is_enabled

from .parts import APPROVALS, IS_CONTEXT, IS_INTERIM, OUTCOME, PENDING, data_under, read_parts, write_part

logger = getLogger("agent_pipeline")
_STREAMING_METHODS = ("SendStreamingMessage", "message/stream")
_SECONDS_BETWEEN_CHUNKS = 0.05


class Executor(AgentExecutor):
    def __init__(self, agent: BaseAgent, deps: Any) -> None:
        self._agent = agent
        self._deps = deps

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
        except SessionError as error:
            if earlier and (pending := data_under(PENDING, earlier.message)):  # A faulty decision loses nothing.
                await task.requires_input(_ask(task, str(error), pending))
            else:
                await task.failed(task.new_agent_message([write_part(str(error))]))
        except Exception as error:
            logger.exception("The agent %s failed", self._agent.name)
            await task.failed(task.new_agent_message([write_part(_public_words(error))]))
        else:
            await _conclude(task, response)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """The SDK cancels `execute` after this, and so the run."""
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()

    async def _respond(self, context: RequestContext, task: TaskUpdater) -> AgentResponse:
        ctx = self._agent_context(context)
        if context.call_context.state.get("method") not in _STREAMING_METHODS:
            response = await self._agent.respond(ctx)
            answer = next((m for m in reversed(response.messages) if m.role == "assistant"), None)
            media = [part for part in answer.parts if isinstance(part, Media)] if answer else []
            if response.text or media:
                await task.add_artifact(_as_parts(response.text, media), name="answer", last_chunk=True)
            return response
        writer = _ArtifactWriter(task)
        pacing = asyncio.create_task(writer.pace())
        try:
            response = await self._agent.respond(ctx.replace(emit=writer.take))
        finally:
            async with writer.sending:
                pacing.cancel()
        await writer.flush(is_last=True)
        return response

    def _agent_context(self, context: RequestContext) -> AgentContext:
        assert context.message and context.context_id
        user, parts = context.call_context.user.user_name, context.message.parts
        if any(part.url and not part.url.startswith(("http://", "https://", "data:")) for part in parts):
            raise AgentError("A file's URL must be http, https or data. Otherwise send its bytes.")
        # Callers choose their context ids. So one must not name another user's session, or one that is not A2A's.
        session = f"a2a/{quote(user, safe='')}/{quote(context.context_id, safe='')}"
        ctx = AgentContext(session=session, user=user or None, deps=self._deps)
        ctx = ctx.add(messages=read_parts(part for part in parts if IS_CONTEXT in part.metadata))
        if isinstance(approvals := data_under(APPROVALS, context.message), dict):
            return ctx.replace(approvals=approvals)
        if not (input := read_parts(part for part in parts if IS_CONTEXT not in part.metadata)):
            raise AgentError("The message has no input. Send text, a file or data.")
        return ctx.replace(messages=input)


class _ArtifactWriter:
    """Sends each assistant message as an artifact, in few chunks: the SDK copies the whole task for every one."""

    def __init__(self, task: TaskUpdater) -> None:
        self.sending = asyncio.Lock()
        self._task = task
        self._id: str | None = None
        self._text: list[str] = []
        self._has_text = asyncio.Event()

    async def take(self, update: Update) -> None:
        if isinstance(update.part, Text):
            self._text.append(update.part.text)
            self._has_text.set()
        elif isinstance(update.part, Media):
            await self.flush(update.part)
        elif isinstance(update.part, ToolCall):
            await self.flush(is_last=True, metadata={IS_INTERIM: True})

    async def pace(self) -> None:
        while await self._has_text.wait():
            await self.flush()
            await asyncio.sleep(_SECONDS_BETWEEN_CHUNKS)

    async def flush(self, *media: Media, is_last: bool = False, metadata: dict[str, Any] | None = None) -> None:
        async with self.sending:
            text, self._text = "".join(self._text), []
            self._has_text.clear()
            if text or media or (is_last and self._id):
                parts = _as_parts(text, media)
                append, id = self._id is not None, self._id or str(uuid4())
                self._id = None if is_last else id
                await self._task.add_artifact(parts, id, "answer", metadata, append=append, last_chunk=is_last)


def _as_parts(text: str, media: Sequence[Media]) -> list[types.Part]:
    return [*([write_part(text)] if text or not media else ()), *map(write_part, media)]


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


def _public_words(error: Exception) -> str:
    """A guard's refusal is meant for the caller. A vendor's message or any other exception is not."""
    if isinstance(error, ModelError):
        return f"The agent's model failed with {type(error).__name__}."
    return str(error) if isinstance(error, AgentError) else "The agent failed."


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
