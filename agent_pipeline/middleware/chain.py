"""Nests a list of middleware around a handler."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..contracts.answers import record
from ..contracts.contexts import AgentContext, ChatContext
from ..contracts.middleware import Middleware, is_live, name_of, unmarked
from ..values.errors import AgentError
from ..values.parts import Text
from ..values.responses import AgentResponse, BaseResponse, ChatResponse
from .relay import Relay

C = TypeVar("C")
R = TypeVar("R")
Handler = Callable[[Any], Awaitable[Any]]


def chain(
    middleware: Iterable[Middleware[C, R]], handler: Callable[[C], Awaitable[R]], returns: type[R]
) -> Callable[[C], Awaitable[R]]:
    """The first middleware is the outermost."""
    for item in reversed(list(middleware)):
        if not callable(item):
            hint = " A context provider has as_agent_middleware() and as_chat_middleware()."
            raise TypeError(f"{name_of(item)} is not a middleware, an async function of (ctx, call_next).{hint}")
        handler = _Link(item, handler, returns).run
    return handler


class _Link:
    """One middleware. At the agent and chat levels, it must mean the same whether or not someone listens."""

    def __init__(self, middleware: Callable[..., Any], inner: Handler, returns: type) -> None:
        self._middleware = unmarked(middleware)
        self._inner = inner
        self._returns: Any = returns
        self._name = f"The middleware {name_of(middleware)}"
        self._live = is_live(middleware)
        self._can_stream = issubclass(returns, BaseResponse)
        self._is_chat = returns is ChatResponse
        self._announces_calls = returns is AgentResponse

    async def run(self, ctx: Any) -> Any:
        """This is a single coroutine, because each wake-up of a run has to pass through all the enclosing ones."""
        relay = Relay.over(ctx.emit) if self._can_stream and ctx.emit else None
        since, call_next = len(relay.sent) if relay else 0, self._inner
        if relay and self._live:
            call_next = _LiveNext(self._inner, relay, self._name).call
            ctx = ctx if ctx.emit is relay else ctx.replace(emit=relay)
        elif relay:
            self._warn_if_unmarked()
            ctx = ctx.replace(emit=None)  # Nothing can leak from a run to which nobody listens.
        result = self._middleware(ctx, call_next)
        while not isinstance(result, self._returns):
            if not hasattr(result, "__await__"):
                raise TypeError(
                    f"{self._name} returned {'None' if result is None else type(result).__name__}. "
                    f"It must return {self._returns.__name__}, as with `return await call_next(ctx)`."
                )
            result = await result
        if self._is_chat and ctx.answers == []:  # It has answered in the model's place, with the tools that it saw.
            ctx.answers.append(result := record(self._middleware, result, (), ctx))
        if relay and not relay.has_settled(since, result.messages, self._announces_calls):
            await relay.settle(since, result.messages, self._name, calls=self._announces_calls)
        return result

    def _warn_if_unmarked(self) -> None:
        if self._live is None:
            self._live = False
            warnings.warn(
                f"{self._name} has no mark, so the stream is held until it returns. "
                "Mark it @live to let updates through at once, or @buffered to hold them on purpose.",
                stacklevel=1,
            )


@dataclass(slots=True)
class _LiveNext:
    """What lies inside a live middleware, for one streamed call of it."""

    inner: Handler
    relay: Relay
    author: str
    was_heard: bool = False

    async def call(self, ctx: AgentContext | ChatContext) -> Any:
        if self.was_heard:
            raise AgentError(f"{self.author} retried after output had left. Mark it @buffered to retry in a stream.")
        relay = self.relay
        before = len(relay.sent)
        own = Relay(ctx.emit) if ctx.emit and ctx.emit is not relay else None
        try:
            response = await self.inner(ctx.replace(emit=own) if own else ctx)
        finally:
            self.was_heard = len(relay.sent) > before
        if own:  # The middleware's own emit has passed or hidden these already, so they are not sent again.
            relay.sent += [part for part in own.sent if not isinstance(part, Text)]
        return response
