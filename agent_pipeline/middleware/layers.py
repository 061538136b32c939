"""The layers that run agent middleware and chat middleware."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field

from ..contracts.answers import recorded_answer
from ..contracts.contexts import AgentContext, ChatContext
from ..contracts.middleware import Middleware, is_live
from ..contracts.protocols import SupportsAgentRespond, SupportsChatGetResponse
from ..handles.run import Run
from ..values.interruptions import attach_work, work_done
from ..values.responses import AgentResponse, ChatResponse
from ..values.usage import NO_USAGE, excess, total_usage
from .chain import chain


@dataclass(slots=True)
class _Passage:
    """What the agent middleware layer keeps from its middleware during one run.

    Attributes:
        run: The enclosing run. Only the inner agent gets it, so no other agent that a middleware runs can join it.
        outcomes: How the inner agent has ended, for the error of a middleware that raises afterwards.
    """

    run: Run | None = None
    outcomes: list[AgentResponse | BaseException] = field(default_factory=list)


_passage: ContextVar[_Passage] = ContextVar("passage")


class AgentMiddlewareLayer:
    """Runs middleware once per run, around any kind of agent."""

    def __init__(
        self, inner: SupportsAgentRespond, middleware: Iterable[Middleware[AgentContext, AgentResponse]] = ()
    ) -> None:
        self.inner = inner
        self.middleware = tuple(middleware)
        self._handle = chain(self.middleware, self._call_inner, AgentResponse)

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Run the inner agent through the middleware."""
        passage = _Passage(ctx.run)
        token = _passage.set(passage)
        try:
            response = await self._handle(ctx.replace(run=None) if ctx.run else ctx)
            return _with_known_facts(response, passage) if self.middleware else response
        except BaseException as error:
            last = passage.outcomes[-1] if passage.outcomes else AgentResponse(())
            if last is not error:  # A middleware raised it, perhaps from a run of another agent.
                attach_work(error, last if isinstance(last, AgentResponse) else work_done(last))
            raise
        finally:
            _passage.reset(token)

    async def _call_inner(self, ctx: AgentContext) -> AgentResponse:
        passage = _passage.get(None) or _Passage()
        try:
            response = await self.inner.respond(ctx.replace(run=passage.run) if passage.run else ctx)
        except BaseException as error:
            work_done(error)
            passage.outcomes.append(error)
            raise
        passage.outcomes.append(response)
        return response


def _with_known_facts(response: AgentResponse, passage: _Passage) -> AgentResponse:
    """A middleware may build a response of its own, or add up several, and pass on no more than their `usage`."""
    inner = [item if isinstance(item, AgentResponse) else work_done(item) for item in passage.outcomes]
    charges = tuple(dict.fromkeys([charge for item in (*inner, response) for charge in item.charges]))
    if excess(total_usage(charges), response.usage) == NO_USAGE:
        response = response.replace(charges=charges)
    return response.replace(author=inner[-1].author) if inner and not response.author else response


class ChatMiddlewareLayer:
    """Runs middleware once per model call.

    Attributes:
        guards_text: Whether its middleware may hold back or rewrite text. A tool loop around such a layer passes on
            no text from within tool calls, since that would get around the guard.
    """

    def __init__(
        self, inner: SupportsChatGetResponse, middleware: Iterable[Middleware[ChatContext, ChatResponse]] = ()
    ) -> None:
        self.inner = inner
        self.middleware = tuple(middleware)
        self._handle = chain(self.middleware, self._call_inner, ChatResponse)
        self.guards_text = any(not is_live(item) or getattr(item, "rewrites_text", False) for item in self.middleware)

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Call the inner client through the middleware."""
        return await (self._handle if self.middleware else self.inner.get_response)(ctx)

    def _call_inner(self, ctx: ChatContext) -> Awaitable[ChatResponse]:
        return recorded_answer(self.inner, self.inner.get_response, ctx)
