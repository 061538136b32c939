"""Context providers: hooks before and after a run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from logging import getLogger
from typing import Any, TypeVar

from ..handles.run import Run
from ..values.interruptions import attach_work, work_done
from ..values.responses import AgentResponse, BaseResponse, ChatResponse
from .contexts import AgentContext, ChatContext
from .middleware import Middleware, Next, live

logger = getLogger("agent_pipeline")
R = TypeVar("R", bound=BaseResponse)
SUMMARY_REQUEST = "summary_request"
"""The key, in a message's metadata, that marks it as a request for a summary, which is no part of the conversation."""


class ContextProvider:
    """Brings context to a run, and learns from its outcome. Override the hooks that you need.

    Attributes:
        summarizes_history: Set it if the provider stands in for the messages that it has passed to
            `HeldSession.skip_before`, as `Compaction` does. A run then does not load those.
    """

    summarizes_history: bool = False

    async def before_run(self, ctx: ChatContext) -> ChatContext:
        """Return the context for the run, usually `ctx.add(...)`."""
        return ctx

    async def before_model_call(self, ctx: ChatContext) -> ChatContext:
        """Return the context for one model call. This is for what changes between the steps of a run."""
        return ctx

    async def after_run(self, ctx: ChatContext, response: AgentResponse) -> None:
        """Called however the run ended, with the context that `before_run` returned."""

    def as_agent_middleware(self) -> Middleware[AgentContext, AgentResponse]:
        """The provider as middleware for any kind of agent, remote ones too."""
        if acts_between_steps(self):
            raise TypeError(
                f"{type(self).__name__} acts before each model call, which agent middleware cannot. "
                "List it in context_providers=, or use as_chat_middleware()."
            )

        @live
        async def provide(ctx: AgentContext, call_next: Next) -> AgentResponse:
            async def run(chat: ChatContext) -> AgentResponse:
                response = await call_next(_as_agent_context(chat, ctx))
                return response.replace(sources=(*chat.sources, *response.sources)) if chat.sources else response

            own = Run()  # Agent middleware is outside the agent's run, so the provider's own model is counted apart.
            own.has_state = False
            response = await run_with_providers([self], as_chat_context(ctx).replace(run=own), run)
            if not own.meter.charges:
                return response
            charges = (*response.all_charges(), *own.meter.charges)
            return response.replace(usage=response.usage + own.meter.usage, charges=charges)

        return provide

    def as_chat_middleware(self) -> Middleware[ChatContext, ChatResponse]:
        """The provider as middleware that runs its hooks around each model call."""

        @live
        async def provide(ctx: ChatContext, call_next: Next) -> ChatResponse:
            async def call(ctx: ChatContext) -> ChatResponse:
                return await call_next(checked(await self.before_model_call(ctx), self))

            if ctx.messages and SUMMARY_REQUEST in ctx.messages[0].metadata:
                return await call_next(ctx)
            return await run_with_providers([self], ctx, call)

        return provide


def acts_between_steps(provider: ContextProvider) -> bool:
    return type(provider).before_model_call is not ContextProvider.before_model_call


def checked(ctx: object, provider: ContextProvider) -> ChatContext:
    if not isinstance(ctx, ChatContext):
        raise TypeError(f"A hook of {type(provider).__name__} returned {type(ctx).__name__}. Return the context.")
    return ctx


async def run_with_providers(
    providers: Sequence[ContextProvider], ctx: ChatContext, run: Callable[[ChatContext], Awaitable[R]]
) -> R:
    """Nest `run` in the providers, so that `before_run` goes in order and `after_run` in reverse."""
    if not providers:
        return await run(ctx)
    provider = providers[0]
    ctx = checked(await provider.before_run(ctx), provider)
    if type(provider).after_run is ContextProvider.after_run:
        return await run_with_providers(providers[1:], ctx, run)
    try:
        response = await run_with_providers(providers[1:], ctx, run)
    except BaseException as error:
        try:
            await _after_run(provider, ctx, work_done(error))
        except Exception:  # The error that ended the run matters more.
            logger.exception("%s.after_run failed", type(provider).__name__)
        raise
    outcome = _as_agent_response(response)
    try:
        await _after_run(provider, ctx, outcome)
    except BaseException as error:
        attach_work(error, outcome)
        raise
    return response


async def _after_run(provider: ContextProvider, ctx: ChatContext, response: AgentResponse) -> None:
    import anyio

    # Shield the hook from cancellation, so that it can finish its clean-up. It stays in the task of before_run, since
    # it may release locks that were taken there.
    with anyio.CancelScope(shield=True):
        await provider.after_run(ctx, response)


def as_chat_context(ctx: AgentContext) -> ChatContext:
    shared: dict[str, Any] = {chat_name: getattr(ctx, name) for name, chat_name in _CHAT_NAMES.items()}
    return _EMPTY.replace(messages=(*ctx.added_messages, *ctx.messages), input=ctx.messages, **shared)


def _as_agent_context(chat: ChatContext, ctx: AgentContext) -> AgentContext:
    input_ids = set(map(id, chat.input))
    added = [message for message in chat.messages if id(message) not in input_ids]
    messages = chat.input
    if len(added) + len(messages) != len(chat.messages):  # The provider rewrote the input.
        start = max(0, len(chat.messages) - len(messages))
        added, messages = list(chat.messages[:start]), chat.messages[start:]
    shared = {name: getattr(chat, chat_name) for name, chat_name in _CHAT_NAMES.items()}
    return ctx.replace(messages=messages, added_messages=added, **shared)


def _as_agent_response(response: BaseResponse) -> AgentResponse:
    if isinstance(response, AgentResponse):
        return response
    return AgentResponse(
        response.messages, usage=response.usage, finish_reason=response.finish_reason, charges=response.charges
    )


_CHAT_NAMES = {name: name for name in ("session", "user", "deps", "options", "output_type", "emit", "nested")}
_CHAT_NAMES |= {"added_instructions": "instructions", "added_tools": "tools"}
_EMPTY = ChatContext()
