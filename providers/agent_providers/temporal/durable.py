"""An agent whose runs are started, awaited, approved and cancelled from any process."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping
from datetime import timedelta
from typing import Any
from uuid import uuid4

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import CancelledError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from agent_pipeline import AgentError, AgentResponse, BaseAgent, Decision, DecisionError, Input, Message, SessionError
from agent_pipeline.kit import as_messages, check_decisions, output_format, read_session, work_done
from agent_pipeline.stores import SQLHistoryProvider

from .activity import RunActivity
from .lookup import describe, find_workflow
from .records import Record, Records
from .steps import StepReader
from .workflow import RunWorkflow

_FIRST_PAUSE, _LONGEST_PAUSE_TO_WAIT, _LONGEST_PAUSE_TO_WATCH = 0.05, 1, 0.25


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
            **options: For `temporalio.worker.Worker`, such as `max_concurrent_activities`, or
                `graceful_shutdown_timeout` for how long tool calls may go on after a stop: 20 seconds by default.
        """
        defaults: dict[str, Any] = {
            # Temporal would send a cached workflow's tasks to the same worker, even a dead one. Replaying is quicker.
            "max_cached_workflows": 0,
            # A busy worker that took more workflow tasks would let some of them time out.
            "max_concurrent_workflow_tasks": 4,
            # A run hears of its cancellation in the answer to a heartbeat.
            "max_heartbeat_throttle_interval": timedelta(seconds=1),
            # Temporal's default of 0 cuts off the tool calls in flight. Kubernetes allows a pod 30 seconds to stop.
            "graceful_shutdown_timeout": timedelta(seconds=20),
        }
        advance = RunActivity(self._agent, self._records, deps, self._output_type).advance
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
        messages = as_messages(input)
        wanted = Record(id or f"run-{uuid4().hex}", session, user, messages, input_length=len(messages))
        if not (wanted.input and session and isinstance(session, str) and user != "" and isinstance(user, str | None)):
            raise ValueError("A run needs an input, and session= and user= take strings that are not empty.")
        await read_session(self._records.store, session, user)  # Refuses another user's session.
        # A run's record is stored before its workflow starts, so a workflow without one is not this run's.
        if id and await describe(self._client, id) and not await self._records.find(id):
            raise _id_is_taken(id)
        record = await self._records.add(wanted)
        if (record.session, record.user) != (session, user):
            raise SessionError(f"The id {record.id!r} belongs to a run of another session or user.")
        try:
            await self._client.start_workflow(
                RunWorkflow.run,
                self._heartbeat_timeout,
                id=record.id,
                task_queue=self._task_queue,
                task_timeout=timedelta(seconds=min(self._heartbeat_timeout, 10)),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            if not await find_workflow(self._client, record.id):
                raise _id_is_taken(record.id) from None
        return DurableRun(self, record)

    async def get_run(self, id: str, *, user: str | None = None) -> DurableRun:
        """The run with this id. One that was started with `user=` serves only that user."""
        record = await self._records.get(id)
        if record.user not in (None, user):
            raise SessionError(f"Run {id!r} belongs to another user. Pass the user= who started it.")
        return DurableRun(self, record)


def _id_is_taken(id: str) -> SessionError:
    return SessionError(
        f"Temporal already has a workflow with the id {id!r}: one of your app's, or a run whose session was deleted. "
        "Start the run with another id."
    )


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
        self._client = agent._client

    async def wait(self) -> AgentResponse:
        """Wait until the run is completed, needs approval or is cancelled. A run that failed raises its error.

        A `DecisionError` says that the worker found a decision not to fit its tool. The calls are then pending again.
        """
        ending = asyncio.create_task(self._ending())
        pause = _FIRST_PAUSE
        try:
            while True:
                has_ended = ending.done()
                record = await self._records.get(self.id)
                if record.response and record.is_completed:
                    return self._with_output(record.response)
                if has_ended:
                    if failure := ending.result():
                        error = record.error or AgentError(f"Run {self.id!r} ended without an answer: {failure}")
                        error.response = record.with_unreported(work_done(error))
                        raise error
                    return record.with_unreported(AgentResponse((), status="cancelled"))
                if record.response and await self._records.waits(record) and await self._open_workflow():
                    if isinstance(record.error, DecisionError):
                        raise record.error
                    return record.response
                await asyncio.wait([ending], timeout=pause)  # Temporal tells of the end, but not of a pause.
                pause = min(pause * 2, _LONGEST_PAUSE_TO_WAIT)
        finally:
            _discard(ending)

    async def watch(self, *, nested: bool = False) -> AsyncIterator[Message]:
        """Yield each message that the run saves, from its first: the model's answers and the tools' results.

        It ends where `wait` returns, and raises what `wait` raises. Leaving it early does not stop the run.

        Args:
            nested: Also yield the messages of a workflow's steps and of agents that are used as tools. Those of one
                step or call have the same `metadata["thread"]`.
        """
        steps = StepReader(self._records.store, await self._records.get(self.id), nested=nested)
        waiting = asyncio.create_task(self.wait())
        pause = _FIRST_PAUSE
        try:
            while True:
                has_stopped = waiting.done()  # Asked first, so that the last steps are read after the stop.
                for message in (new := await steps.read_new()):
                    yield message
                if has_stopped:
                    waiting.result()
                    return
                pause = _FIRST_PAUSE if new else min(pause * 2, _LONGEST_PAUSE_TO_WATCH)
                await asyncio.wait([waiting], timeout=pause)
        finally:
            _discard(waiting)

    async def approve(self, approvals: Mapping[str, Decision]) -> None:
        """Decide on calls or answer questions, as in `Agent.resume`, and return at once. No worker has to be up."""
        record = await self._records.get(self.id)
        workflow = await self._open_workflow()
        check_decisions(approvals, record.pending if workflow else ())
        me = uuid4().hex
        spent = [call for call, choice in approvals.items() if not await self._records.decide(record, call, choice, me)]
        if workflow:  # Signal even for a spent id: whoever decided first may have died before signalling.
            await self._send(workflow.signal(RunWorkflow.decided, list(approvals)))
        if spent:
            raise SessionError(f"The call {spent[0]!r} was decided on before, and that decision holds.")

    async def cancel(self) -> None:
        """Ask the run to stop, and return at once. Its finished steps are kept, and the session goes on."""
        if workflow := await self._open_workflow():
            await self._send(workflow.cancel())

    async def _open_workflow(self) -> WorkflowHandle[Any, Any] | None:
        return await find_workflow(self._client, self.id, going_on=True)

    async def _send(self, request: Awaitable[None]) -> None:
        """Send a signal or a cancellation. It is no error if the workflow has ended meanwhile."""
        try:
            await request
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    async def _ending(self) -> str | None:
        """Wait for the workflow's end, and return what went wrong."""
        if (workflow := await find_workflow(self._client, self.id)) is None:
            return "Temporal does not know it, or no longer."
        try:
            await workflow.result()
        except WorkflowFailureError as error:
            cause = error.cause.__cause__ or error.cause
            return None if isinstance(cause, CancelledError) else str(cause)
        return None

    def _with_output(self, response: AgentResponse) -> AgentResponse:
        if self._output_type is None:
            return response
        return response.replace(output=output_format(self._output_type).parse(response.text))


def _discard(task: asyncio.Task[Any]) -> None:
    """Cancel a task, and read its error, so that asyncio does not log that nobody did."""
    task.cancel()
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
