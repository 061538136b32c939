"""The tool with which one member of a team hands the conversation to another."""

from __future__ import annotations

import re
from typing import Any

from agent_pipeline import Run, Tool, ToolContext, ToolError


class Transfer(Tool):
    """It only ends the member's tool loop. Its saved result is what tells the team to hand over."""

    ends_loop = True
    has_fixed_parameters = True

    def __init__(self, member: str, description: str) -> None:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"transfer_to_{member}")[:64]
        super().__init__(name, f"Hand the conversation over to {member}. {description}".strip(), idempotent=True)
        self.member = member

    @property
    def parameters(self) -> dict[str, Any]:
        return {"type": "object", "properties": {}, "additionalProperties": False}

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> str:
        """Arguments are ignored, since models like to add a reason."""
        if context.run and context.call and (first := _transfer_before(context.call.id, context.run)):
            raise ToolError(f"Not handed over to {self.member}, because {first} was called first.")
        # The next member reads this. Unless it is addressed, a small model goes on as the one who handed over.
        return f"You are {self.member}, and the user is now talking to you. Go on with their request."


def _transfer_before(call_id: str, run: Run) -> str | None:
    """The name of an earlier transfer in the same turn, unless that has failed."""
    transfers = {tool.name for tool in run.loop.tools if isinstance(tool, Transfer)}
    failed: set[str] = set()
    for message in reversed(run.session.messages):
        failed.update(result.call_id for result in message.tool_results if result.is_error)
        if message.role != "tool":
            first = next((c for c in message.tool_calls if c.name in transfers and c.id not in failed), None)
            is_in_turn = any(call.id == call_id for call in message.tool_calls)
            return first.name if first and is_in_turn and first.id != call_id else None
    return None
