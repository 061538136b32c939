"""The layers that run agent middleware and chat middleware."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar

from ..contracts.contexts import AgentContext, ChatContext
from ..contracts.protocols import SupportsAgentRespond, SupportsChatGetResponse
from ..values.interruptions import attach_work, work_done
from ..values.responses import AgentResponse, ChatResponse
from .chain import chain
from .marks import Middleware

# How the inner agent has ended in this run, for the error of a middleware that raises afterwards.
_outcomes: ContextVar[list[AgentResponse | BaseException]] = ContextVar("outcomes")


class AgentMiddlewareLayer:
    """Runs middleware once per run, around any kind of agent."""

    def __init__(
        self, inner: SupportsAgentRespond, middleware: Iterable[Middleware[AgentContext, AgentResponse]] = ()
    ) -> None:
        self.inner = inner
        self._handle = chain(middleware, self._call_inner, AgentResponse)

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Run the inner agent through the middleware."""
        outcomes: list[AgentResponse | BaseException] = [AgentResponse(())]
        token = _outcomes.set(outcomes)
        try:
            return await self._handle(ctx)
        except BaseException as error:
            if (last := outcomes[-1]) is not error:  # A middleware raised it, perhaps from a run of another agent.
                attach_work(error, last if isinstance(last, AgentResponse) else work_done(last))
            raise
        finally:
            _outcomes.reset(token)

    async def _call_inner(self, ctx: AgentContext) -> AgentResponse:
        outcomes = _outcomes.get([])
        try:
            response = await self.inner.respond(ctx)
        except BaseException as error:
            work_done(error)
            outcomes.append(error)
            raise
        outcomes.append(response)
        return response


class ChatMiddlewareLayer:
    """Runs middleware once per model call."""

    def __init__(
        self, inner: SupportsChatGetResponse, middleware: Iterable[Middleware[ChatContext, ChatResponse]] = ()
    ) -> None:
        self.inner = inner
        self._handle = chain(middleware, self._call_inner, ChatResponse)

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Call the inner client through the middleware."""
        return await self._handle(ctx)

    async def _call_inner(self, ctx: ChatContext) -> ChatResponse:
        if (run := ctx._run) is None:
            return await self.inner.get_response(ctx)
        # The tool loop is outside, and must learn what the middleware really offered and spent.
        run.offer(ctx)
        response = await self.inner.get_response(ctx.replace(_is_counted=True))
        if not isinstance(response, ChatResponse):
            raise TypeError(f"The client's get_response returned {type(response).__name__}, not a ChatResponse.")
        if not ctx._is_counted:
            run.usage += response.usage
        return response
