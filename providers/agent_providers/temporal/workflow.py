"""The workflow of one run. It sees ids and a status, and never the conversation.

Temporal replays open workflows against this code, so its names and its order of steps must stay as they are.
"""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ACTIVITY = "agent_pipeline.advance"
WORKFLOW = "agent_pipeline.run"
# This limit ends a run that saves steps but never finishes. `attempts.py` limits the attempts that save no step.
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=30), maximum_attempts=1000)


# No sandbox: it would import the whole framework again for each workflow, only to guard these few lines.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._has_decisions = False

    @workflow.run
    async def run(self, heartbeat_timeout: float) -> str:
        while True:
            self._has_decisions = False
            status: str = await workflow.execute_activity(
                ACTIVITY,
                workflow.info().workflow_id,
                result_type=str,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=heartbeat_timeout),
                retry_policy=_RETRIES,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
            if status != "needs_approval":
                return status
            if workflow.cancellation_reason() is not None:  # The cancellation came too late for the activity.
                raise asyncio.CancelledError
            await workflow.wait_condition(lambda: self._has_decisions)

    @workflow.signal
    def decided(self, call_ids: list[str]) -> None:
        """The decisions themselves are in the store, since a reason for refusing is part of the conversation."""
        self._has_decisions = True
