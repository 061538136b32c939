"""Finding a run's workflow. An app's own workflows share the namespace, and one of them may have the same id."""

from __future__ import annotations

from typing import Any

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from .workflow import WORKFLOW


async def describe(client: Client, id: str) -> WorkflowExecutionDescription | None:
    """The latest workflow with this id, of any type. There is none once it is past the namespace's retention."""
    try:
        return await client.get_workflow_handle(id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise


async def find_workflow(client: Client, id: str, *, going_on: bool = False) -> WorkflowHandle[Any, Any] | None:
    """A handle that reaches the run's workflow and no other. With `going_on`, only if it is open and not cancelled."""
    found = await describe(client, id)
    if found is None or found.workflow_type != WORKFLOW:
        return None
    if going_on and (found.close_time or found.raw_description.workflow_extended_info.cancel_requested):
        return None
    return client.get_workflow_handle(id, run_id=found.run_id)
