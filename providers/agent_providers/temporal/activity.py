"""The activity that takes a run as far as it can go. Each attempt goes on from the last saved step."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from logging import getLogger
from typing import Any

from temporalio import activity
from temporalio.client import WorkflowHandle
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from agent_pipeline import (
    AgentContext,
    BaseAgent,
    DecisionError,
    HeldSession,
    IncompleteResponseError,
    ModelError,
    NoAnswerError,
)
from agent_pipeline.kit import hold_session
from agent_pipeline.stores import StoreError

from .records import Record, Records, as_agent_error
from .workflow import ACTIVITY

logger = getLogger("agent_pipeline")
RUN_ID = "run_id"
"""The key, in a message's metadata, of the durable run that saved it."""
_OUTAGES = (StoreError, RPCError, NoAnswerError, IncompleteResponseError)


@dataclass(frozen=True)
class Runner:
    agent: BaseAgent
    records: Records
    deps: Any
    output_type: Any

    @activity.defn(name=ACTIVITY)
    async def advance(self, run_id: str) -> str:
        heartbeat = asyncio.create_task(_keep_beating())
        try:
            record = await self.records.get(run_id)
            async with hold_session(self.records.store, record.session, record.user, marks={RUN_ID: run_id}) as held:
                # Read again, since an attempt that Temporal took for dead may have gone on until now.
                return await self._advance(await self.records.get(run_id), held)
        except ApplicationError:
            raise
        except Exception as error:
            logger.warning("An attempt at run %s failed", run_id, exc_info=True)
            raise _without_content(error) from None
        finally:
            heartbeat.cancel()

    async def _advance(self, record: Record, held: HeldSession) -> str:
        if record.response and (record.is_completed or await self.records.waits(record)):
            return record.response.status
        ctx = AgentContext(session=record.session, user=record.user, deps=self.deps, output_type=self.output_type)
        last_run = held.messages[-1].metadata.get(RUN_ID) if held.messages else None
        if last_run == record.id:
            pending = await self.agent.pending(record.session, user=record.user)
            ctx = ctx.replace(approvals=await self.records.decisions(record, pending))
        elif await self._has_begun(record):  # And a newer message has closed what it left open.
            return "cancelled"
        else:
            await self._succeed(last_run)
            ctx = ctx.replace(messages=record.input)
        try:
            response = await self.agent.respond(ctx)
        except StoreError:
            raise
        except Exception as error:
            if isinstance(error, DecisionError) and record.pending:  # Nothing is spent, so the person decides again.
                await self.records.update(replace(record, error=error, round=record.round + 1))
                return "needs_approval"
            await self.records.update(replace(record, error=as_agent_error(error)))
            raise
        await self.records.update(replace(record, input=(), response=response, error=None))
        return response.status

    async def _has_begun(self, record: Record) -> bool:
        if record.response or activity.info().attempt == 1:
            return record.response is not None
        messages = await self.records.store.stored_conversation(record.session)
        return any(message.metadata.get(RUN_ID) == record.id for message in messages)

    async def _succeed(self, run_id: str | None) -> None:
        """Let the session's last run finish if it is between two workers, and end it if it waits for approval."""
        record = await self.records.find(run_id) if run_id else None
        if record is None or record.is_completed:
            return
        handle = activity.client().get_workflow_handle(record.id)
        if await is_going_on(handle):
            if not await self.records.waits(record):
                raise ApplicationError(f"Run {record.id} has the session's turn.", type="SessionBusy")
            await handle.cancel()


async def is_going_on(handle: WorkflowHandle[Any, Any]) -> bool:
    """Whether the workflow is open, and nobody has asked to cancel it."""
    try:
        description = await handle.describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:  # It is past the namespace's retention.
            return False
        raise
    return description.close_time is None and not description.raw_description.workflow_extended_info.cancel_requested


async def _keep_beating() -> None:
    timeout = activity.info().heartbeat_timeout
    assert timeout is not None
    while True:
        activity.heartbeat()
        await asyncio.sleep(min(timeout.total_seconds() / 4, 1))


def _without_content(error: Exception) -> ApplicationError:
    """An error's message may quote the conversation. The caller reads it from the run's record."""
    status = (isinstance(error, ModelError) and error.status) or 0
    is_passing = isinstance(error, _OUTAGES) or status in (408, 429) or status >= 500
    return ApplicationError("See the worker's log.", type=type(error).__name__, non_retryable=not is_passing)
