"""An agent as another agent's tool."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Unpack

from ..contexts import AgentContext
from ..errors import LimitError, ToolError
from ..interruptions import work_done
from ..messages import Message
from ..responses import AgentResponse
from ..sessions.approvals import Suspended, Suspension
from ..sessions.in_memory import InMemoryHistoryProvider
from ..tools.tool import Tool, ToolContext, ToolSettings
from .raw import PRIVATE_SESSION

if TYPE_CHECKING:
    from .base import BaseAgent


class AgentTool(Tool):
    """The conversation is dropped when the call ends. While it waits for approval, the caller's session keeps it."""

    def __init__(self, agent: BaseAgent, name: str, description: str, **settings: Unpack[ToolSettings]) -> None:
        super().__init__(re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64], description or f"Ask {name}.", **settings)
        self._agent = agent

    @property
    def parameters(self) -> dict[str, Any]:
        task = {"type": "string", "description": "What to do, with all the facts that are needed."}
        return {"type": "object", "properties": {"input": task}, "required": ["input"], "additionalProperties": False}

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if arguments.keys() != {"input"} or not isinstance(arguments["input"], str):
            raise ToolError("Invalid arguments: give one, named input, which is a string.")
        return arguments

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> str:
        history = InMemoryHistoryProvider()
        ctx = AgentContext(user=context.user, deps=context.deps, _history=history)
        if suspension := context._suspension:
            await history.save_messages(PRIVATE_SESSION, [Message.from_dict(m) for m in suspension.saved["messages"]])
            await history.save_state(PRIVATE_SESSION, suspension.saved["state"])
            ctx = ctx.replace(approvals=suspension.decisions)
        else:
            ctx = ctx.replace(messages=self.check(arguments)["input"])
        response = await self._respond(ctx, context)
        if response.pending:
            if context._run is None:
                raise ToolError(f"{self.name} needs approval for {response.pending[0].name}. Call it from an agent.")
            stored = await history.get_session(PRIVATE_SESSION)
            messages = [message.to_dict() for message in await history.get_messages(PRIVATE_SESSION)]
            raise Suspended(Suspension(tuple(response.pending), {"messages": messages, "state": stored.state}))
        return response.text

    async def _respond(self, ctx: AgentContext, context: ToolContext) -> AgentResponse:
        try:
            response = await self._agent.respond(ctx)
        except Exception as error:
            _charge(context, work_done(error))
            if isinstance(error, LimitError):
                raise ToolError(f"{self.name} did not finish. {error}") from error
            raise
        _charge(context, response)
        return response


def _charge(context: ToolContext, response: AgentResponse) -> None:
    context.cite(response.sources)
    if context._run:
        context._run.usage += response.usage
