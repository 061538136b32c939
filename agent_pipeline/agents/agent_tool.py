"""An agent as another agent's tool."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from ..contracts.contexts import AgentContext
from ..sessions.approvals import Suspended, Suspension
from ..sessions.history import HistoryProvider, StoredSession
from ..tools.tool import Tool, ToolContext, ToolSettings
from ..values.errors import LimitError, ToolError
from ..values.interruptions import work_done
from ..values.messages import Message
from ..values.responses import AgentResponse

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
        history = _Conversation()
        ctx = AgentContext(user=context.user, deps=context.deps, _history=history)
        if suspension := context._suspension:
            history.messages = [Message.from_dict(message) for message in suspension.saved["messages"]]
            history.state = suspension.saved["state"]
            ctx = ctx.replace(approvals=suspension.decisions)
        else:
            history.state = {"spent": _asked_before(context)}
            ctx = ctx.replace(messages=self.check(arguments)["input"])
        response = await self._respond(ctx, context)
        if response.pending:
            if context._run is None:
                raise ToolError(f"{self.name} needs approval for {response.pending[0].name}. Call it from an agent.")
            saved = {"messages": [message.to_dict() for message in history.messages], "state": history.state}
            raise Suspended(Suspension(tuple(response.pending), saved))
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


class _Conversation(HistoryProvider):
    """One call's history, whatever the agent's middleware may name the session."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.state: Mapping[str, Any] = {}

    async def get_messages(self, session: str) -> Sequence[Message]:
        return self.messages

    async def save_messages(self, session: str, messages: Sequence[Message]) -> None:
        self.messages += messages

    async def get_session(self, session: str) -> StoredSession:
        return StoredSession.of(self.messages, self.state)

    async def save_state(self, session: str, state: Mapping[str, Any]) -> None:
        self.state = state


def _asked_before(context: ToolContext) -> list[str]:
    """A call that runs again starts a new conversation, whose calls must not fit the approvals of the first."""
    if not (context.call and context._run and context._run.journal):
        return []
    prefix, spent = f"{context.call.id}/", context._run.journal.state.get("spent", ())
    return [call_id.removeprefix(prefix) for call_id in spent if call_id.startswith(prefix)]


def _charge(context: ToolContext, response: AgentResponse) -> None:
    context.cite(response.sources)
    if context._run:
        context._run.usage += response.usage
