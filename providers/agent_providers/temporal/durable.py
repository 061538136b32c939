"""An agent whose runs are started, awaited, approved and cancelled from any process."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import uuid4

from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import CancelledError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from agent_pipeline import AgentError, AgentResponse, BaseAgent, Decision, DecisionError, Input, SessionError
from agent_pipeline.kit import as_messages, check_decisions, output_format, read_session
from agent_pipeline.stores import SQLHistoryProvider

from .activity import Runner, is_going_on
from .records import Record, Records
from .workflow import RunWorkflow


class DurableAgent:
    """Runs an agent on Temporal workers. Make it the same way in the workers and in the processes that start runs.

    Args:
        agent: Its history must be a `PostgresHistoryProvider`, or on one machine a `SQLiteHistoryProvider`.
        client: A connected `temporalio.client.Client`.
        task_queue: Serves this agent alone. The default is the agent's name.
        output_type: What every run answers with, as in `Agent.run`.
        heartbeat_timeout: After how many seconds of silence a worker's runs go to another.
    """

    def __init__(
        self,
        agent: BaseAgent,
        client: Client,
        *,
        task_queue: str | None = None,
        output_type: Any = None,
        heartbeat_timeout: float = 10,
    ) -> None:
        if not isinstance(store := getattr(agent, "history", None), SQLHistoryProvider):
            raise ValueError("Workers share runs through the history. Give the agent a PostgresHistoryProvider.")
        if not heartbeat_timeout > 0:
            raise ValueError(f"heartbeat_timeout= takes a number of seconds above 0, not {heartbeat_timeout!r}.")
        self._agent = agent
        self._client = client
        self._records = Records(store)
        self._task_queue = task_queue or agent.name
        self._output_type = output_type
        self._heartbeat_timeout = heartbeat_timeout

    def worker(self, *, deps: Any = None, **options: Any) -> Worker:
        """A Temporal worker: `await worker.run()`, or `async with worker`.

        Args:
            deps: What this worker's runs get as their `deps`.
            **options: For `temporalio.worker.Worker`, such as `max_concurrent_activities`.
        """
        defaults: dict[str, Any] = {
            # A cached workflow is tied to its worker, and these are cheaper to replay than to wait for a dead one.
            "max_cached_workflows": 0,
            # A busy worker that took more would let them time out while it works on the others.
            "max_concurrent_workflow_tasks": 4,
            # A run hears of its cancellation in the answer to a heartbeat.
            "max_heartbeat_throttle_interval": timedelta(seconds=1),
        }
        advance = Runner(self._agent, self._records, deps, self._output_type).advance
        return Worker(
            self._client,
            task_queue=self._task_queue,
            workflows=[RunWorkflow],
            activities=[advance],
            **defaults | options,
        )

    async def start(self, input: Input, *, session: str, user: str | None = None, id: str | None = None) -> DurableRun:
        """Start a run and return at once.

        Args:
            input: As for `Agent.run`.
            session: The session that the run goes on with.
            user: Who is asking.
            id: The run's id, which is also its workflow's. Starting it a second time gives the same run.
        """
        wanted = Record(id or f"run-{uuid4().hex}", session, user, as_messages(input))
        if not (wanted.input and session and isinstance(session, str) and user != "" and isinstance(user, str | None)):
            raise ValueError("A run needs an input, and session= and user= take strings that are not empty.")
        await read_session(self._records.store, session, user)  # Refuses another user's session.
        record = await self._records.add(wanted)
        if (record.session, record.user) != (session, user):
            raise SessionError(f"The id {record.id!r} belongs to a run of another session or user.")
        with suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                RunWorkflow.run,
                self._heartbeat_timeout,
                id=record.id,
                task_queue=self._task_queue,
                task_timeout=timedelta(seconds=min(self._heartbeat_timeout, 10)),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        return DurableRun(self, record)

    async def get_run(self, id: str, *, user: str | None = None) -> DurableRun:
        """The run with this id. One that was started with `user=` serves only that user."""
        record = await self._records.get(id)
        if record.user not in (None, user):
            raise SessionError(f"Run {id!r} belongs to another user. Pass the user= who started it.")
        return DurableRun(self, record)


class DurableRun:
    """A run on Temporal, as `DurableAgent.start` and `DurableAgent.get_run` return it.

    Attributes:
        id: Finds the run again, in any process.
        session: The run's session.
    """

    def __init__(self, agent: DurableAgent, record: Record) -> None:
        self.id = record.id
        self.session = record.session
        self._records = agent._records
        self._output_type = agent._output_type
        self._handle = agent._client.get_workflow_handle(record.id)

    async def wait(self) -> AgentResponse:
        """Wait until the run is completed, needs approval or is cancelled. A run that failed raises its error.

        A `DecisionError` says that the worker found a decision not to fit its tool. The calls are then pending again.
        """
        ending = asyncio.create_task(self._ending())
        pause = 0.05
        try:
            while True:
                has_ended = ending.done()
                record = await self._records.get(self.id)
                if record.response and record.is_completed:
                    return self._with_output(record.response)
                if has_ended:
                    if failure := ending.result():
                        raise record.error or AgentError(f"Run {self.id!r} ended without an answer: {failure}")
                    return AgentResponse((), status="cancelled")
                if record.response and await self._records.waits(record) and await is_going_on(self._handle):
                    if isinstance(record.error, DecisionError):
                        raise record.error
                    return record.response
                await asyncio.wait([ending], timeout=pause)  # Temporal tells of the end, but not of a pause.
                pause = min(pause * 2, 1)
        finally:
            ending.cancel()
            ending.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def approve(self, approvals: Mapping[str, Decision]) -> None:
        """Decide on pending calls, as in `Agent.resume`, and return at once. No worker has to be up for this."""
        record = await self._records.get(self.id)
        check_decisions(approvals, record.pending if await is_going_on(self._handle) else ())
        me = uuid4().hex
        spent = [call for call, choice in approvals.items() if not await self._records.decide(record, call, choice, me)]
        # Also for a spent id, in case the one who decided died before the signal.
        await self._send(self._handle.signal(RunWorkflow.decided, list(approvals)))
        if spent:
            raise SessionError(f"The call {spent[0]!r} was decided on before, and that decision holds.")

    async def cancel(self) -> None:
        """Ask the run to stop, and return at once. Its finished steps are kept, and the session goes on."""
        await self._send(self._handle.cancel())

    async def _send(self, request: Awaitable[None]) -> None:
        """A workflow that has ended meanwhile has no more use for it."""
        try:
            await request
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    async def _ending(self) -> str | None:
        """Wait for the workflow's end, and return what went wrong."""
        try:
            await self._handle.result()
        except WorkflowFailureError as error:
            cause = error.cause.__cause__ or error.cause
            return None if isinstance(cause, CancelledError) else str(cause)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return "Temporal does not know it, or no longer."
        return None

    def _with_output(self, response: AgentResponse) -> AgentResponse:
        if self._output_type is None:
            return response
        return response.replace(output=output_format(self._output_type).parse(response.text))
