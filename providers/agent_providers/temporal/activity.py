"""The activity that takes a run as far as it can go. Each attempt goes on from the last saved step."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from logging import getLogger
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from agent_pipeline import AgentContext, BaseAgent, DecisionError, HeldSession, Message
from agent_pipeline.kit import hold_session, uninterrupted, work_done
from agent_pipeline.stores import StoreError

from ..remote.handover import is_handed_over
from .attempts import RunAttempt, WorkerStopping, is_stopping
from .counts import Counts
from .lookup import find_workflow
from .records import RUN_ID, Record, Records, as_agent_error
from .workflow import ACTIVITY

logger = getLogger("agent_pipeline")


@dataclass(frozen=True)
class RunActivity:
    agent: BaseAgent
    records: Records
    deps: Any
    output_type: Any

    @activity.defn(name=ACTIVITY)
    async def advance(self, run_id: str) -> str:
        attempt, counts = RunAttempt(), Counts()
        attempt.check_count()

        async def before_step(thread: Sequence[str], messages: Sequence[Message]) -> None:
            await attempt.before_step(thread, messages)
            await counts.save(thread, messages)

        heartbeat = asyncio.create_task(attempt.keep_beating())
        try:
            record = await self.records.get(run_id)
            async with hold_session(
                self.records.store, record.session, record.user, metadata={RUN_ID: run_id}, before_step=before_step
            ) as held:
                # Read the record again: an attempt that Temporal took for dead may have changed it while we waited.
                return await self._advance(await self.records.get(run_id), held, counts)
        except ApplicationError:
            raise
        except WorkerStopping as stop:
            logger.info("The worker is stopping, and leaves run %s to another", run_id)
            raise attempt.failure(stop) from None
        except Exception as error:
            logger.warning("An attempt at run %s failed", run_id, exc_info=True)
            raise attempt.failure(error) from None
        finally:
            heartbeat.cancel()

    async def _advance(self, record: Record, held: HeldSession, counts: Counts) -> str:
        if record.response and (record.is_completed or await self.records.waits(record)):
            return record.response.status
        ctx = AgentContext(session=record.session, user=record.user, deps=self.deps, output_type=self.output_type)
        last_run = held.messages[-1].metadata.get(RUN_ID) if held.messages else None
        if last_run == record.id:
            pending = await self.agent.pending(record.session, user=record.user)
            ctx = ctx.replace(approvals=await self.records.decisions(record, pending))
        elif await self._has_begun(record):  # A newer message has closed the calls that this run left open.
            return "cancelled"
        else:
            await self._take_over_from(last_run)
            ctx = ctx.replace(messages=record.input)
        return await self._respond(record.without_error(), ctx.replace(run=counts.outer_run(record.counts)), counts)

    async def _respond(self, record: Record, ctx: AgentContext, counts: Counts) -> str:
        """Run the agent, and put the outcome in the run's record."""
        is_handed_over.set(is_stopping)
        try:
            response = record.with_unreported(await self.agent.respond(ctx))
        except StoreError:
            raise
        except asyncio.CancelledError as error:
            if used := work_done(error).all_charges():
                record = replace(record, unreported=(*record.unreported, *used), counts=counts.unsaved())
                with suppress(StoreError):
                    await uninterrupted(self.records.update(record))
            raise
        except Exception as error:
            if isinstance(error, DecisionError) and await self._ask_again(record, error):
                return "needs_approval"
            await self.records.update(replace(record, error=as_agent_error(error), counts=counts.unsaved()))
            raise
        await self.records.update(replace(record, input=(), response=response, unreported=()))
        return response.status

    async def _ask_again(self, record: Record, error: DecisionError) -> bool:
        """A tool has refused a decision. Void the stored decisions, so that the person can decide again."""
        pending = await self.agent.pending(record.session, user=record.user)
        if not (record.response and pending):
            return False
        response = record.response.replace(pending=pending)
        await self.records.update(replace(record, response=response, error=error, round=record.round + 1))
        return True

    async def _has_begun(self, record: Record) -> bool:
        if record.response or activity.info().attempt == 1:
            return record.response is not None
        messages = await self.records.store.stored_conversation(record.session)
        return any(message.metadata.get(RUN_ID) == record.id for message in messages)

    async def _take_over_from(self, run_id: str | None) -> None:
        """Let the session's last run finish if it is between two workers, and end it if it waits for approval."""
        record = await self.records.find(run_id) if run_id else None
        if record is None or record.is_completed:
            return
        if handle := await find_workflow(activity.client(), record.id, going_on=True):
            if not await self.records.waits(record):
                raise ApplicationError(f"Run {record.id} has the session's turn.", type="SessionBusy")
            await handle.cancel()
