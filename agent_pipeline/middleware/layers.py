"""The layers that run agent middleware and chat middleware."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar

from ..contexts import AgentContext, ChatContext
from ..interruptions import work_done
from ..protocols import SupportsAgentRespond, SupportsChatGetResponse
from ..responses import AgentResponse, ChatResponse
from .chain import chain
from .marks import Middleware

# What the inner agent has answered in this run, for the error of a middleware that raises afterwards.
_answers: ContextVar[list[AgentResponse]] = ContextVar("answers")


class AgentMiddlewareLayer:
    """Runs middleware once per run, around any kind of agent."""

    def __init__(
        self, inner: SupportsAgentRespond, middleware: Iterable[Middleware[AgentContext, AgentResponse]] = ()
    ) -> None:
        self.inner = inner
        self._handle = chain(middleware, self._call_inner, AgentResponse)

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        """Run the inner agent through the middleware."""
        answers: list[AgentResponse] = []
        token = _answers.set(answers)
        try:
            return await self._handle(ctx)
        except BaseException as error:
            work_done(error, otherwise=answers[-1] if answers else None)
            raise
        finally:
            _answers.reset(token)

    async def _call_inner(self, ctx: AgentContext) -> AgentResponse:
        response = await self.inner.respond(ctx)
        _answers.get([]).append(response)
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
        usage = run.usage
        response = await self.inner.get_response(ctx)
        if not isinstance(response, ChatResponse):
            raise TypeError(f"The client's get_response returned {type(response).__name__}, not a ChatResponse.")
        if run.usage is usage:  # Otherwise a layer further in has counted it.
            run.usage += response.usage
        return response
