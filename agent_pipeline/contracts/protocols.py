"""The one method of an agent, and the one method of a chat client. Each layer offers that of what it wraps."""

from typing import Protocol, runtime_checkable

from ..values.responses import AgentResponse, ChatResponse
from .contexts import AgentContext, ChatContext


@runtime_checkable
class SupportsAgentRespond(Protocol):
    """Anything that can carry out a run."""

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Return the whole response, and push updates through `ctx.emit` if it is set."""


@runtime_checkable
class SupportsChatGetResponse(Protocol):
    """Anything that can answer as a model."""

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Return the whole response, and push updates through `ctx.emit` if it is set."""
