"""The SDK's request handler, with tasks kept in step with the calls that wait in their session."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from uuid import uuid4

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import TaskStore, TaskUpdater
from a2a.types import TaskState
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError

from agent_pipeline.kit import hold_session

from ..remote.remote_turn import forget_pending
from ..remote.server import UUID
from .approvals import read_pending
from .caller_message import CANCELLED_AT
from .executor import DIRECT_REPLY, Executor, Served, session_of
from .reader import WAITING

_SECONDS_A_WAITING_TASK_STAYS_LOADED = 60
_AT_WORK = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)


class TaskHandler(DefaultRequestHandler):
    def __init__(self, served: Served, tasks: TaskStore, card: types.AgentCard) -> None:
        executor = Executor(served, self._end_outdated_tasks)
        super().__init__(executor, tasks, card, interrupted_task_timeout=_SECONDS_A_WAITING_TASK_STAYS_LOADED)
        self._served = served.agent
        self._stored_tasks = tasks

    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Message | types.Task:
        """Every run has a task, since only at its end is it known whether a message will do for the reply."""
        task: types.Task = await super().on_message_send(params, context)
        if DIRECT_REPLY not in context.state or task.status.state != TaskState.TASK_STATE_COMPLETED:
            return task
        return types.Message(
            message_id=str(uuid4()),
            context_id=task.context_id,
            role=types.Role.ROLE_AGENT,
            parts=context.state[DIRECT_REPLY],
            metadata=task.metadata,
        )

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        """To the SDK all anonymous callers are one, who could list every task. So each needs a secret context."""
        if not context.user.user_name and not UUID.search(params.context_id):
            params.context_id = str(uuid4())  # It matches no task, and the SDK still checks the other parameters.
        page: types.ListTasksResponse = await super().on_list_tasks(params, context)
        return page

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task | None:
        """Cancel a task, and withdraw its pending calls, which a later message could otherwise approve."""
        task = await self._stored_tasks.get(params.id, context)
        if task and task.status.state in WAITING:
            await self._withdraw(_asked_by(task), task.context_id, context)
        cancelled: types.Task | None = await super().on_cancel_task(params, context)
        if task and task.status.state in _AT_WORK:  # One of its calls may have waited while another ran.
            session, user = session_of(task.context_id, context)
            waiting = {call.id for call in await self._served.pending(session, user=user)}
            if waiting and not await self._tasks_in(task.context_id, context, *_AT_WORK):
                others = await self._tasks_in(task.context_id, context, *WAITING)
                await self._withdraw(waiting.difference(*map(_asked_by, others)), task.context_id, context)
        return cancelled

    async def _withdraw(self, ids: set[str], context_id: str, context: ServerCallContext) -> None:
        """If one of these calls waits, close the session's open calls as a new message does, but ask no model."""
        session, user = session_of(context_id, context)

        async def is_waiting() -> bool:
            return any(call.id in ids for call in await self._served.pending(session, user=user))

        if await is_waiting():
            async with hold_session(self._served.history, session, user) as held:
                if await is_waiting():  # The run that we waited for may have settled them.
                    held.begin(())
                    await held.save(())
                    await held.save_pending(())
                    await forget_pending(held)
                    await held.save_notes(**{CANCELLED_AT: held.start + len(held.messages)})

    async def _end_outdated_tasks(self, waiting: Collection[str], own: TaskUpdater, context: ServerCallContext) -> None:
        """Cancel other tasks that ask only about calls which no longer wait, since no reply could complete them."""
        for task in await self._tasks_in(own.context_id, context, *WAITING):
            if task.id != own.task_id and (asked := _asked_by(task)) and asked.isdisjoint(waiting):
                with suppress(TaskNotCancelableError, TaskNotFoundError):
                    await super().on_cancel_task(types.CancelTaskRequest(id=task.id), context)

    async def _tasks_in(self, context_id: str, context: ServerCallContext, *states: TaskState) -> list[types.Task]:
        requests = [types.ListTasksRequest(context_id=context_id, status=state) for state in states]
        return [task for request in requests for task in (await self._stored_tasks.list(request, context)).tasks]


def _asked_by(task: types.Task) -> set[str]:
    return {call.id for call in read_pending(task.status.message)}
