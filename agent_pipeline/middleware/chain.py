"""Nests a list of middleware around a handler."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from ..contexts import ConversationContext
from ..errors import AgentError
from ..parts import Text
from ..responses import AgentResponse, Response
from .marks import Middleware, is_live, name_of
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
        handler = (_StreamingLink if issubclass(returns, Response) else _Link)(item, handler, returns).run
    return handler


class _Link:
    def __init__(self, middleware: Callable[..., Any], inner: Handler, returns: type) -> None:
        self._middleware = middleware
        self._inner = inner
        self._returns = returns
        self._name = f"The middleware {name_of(middleware)}"

    def run(self, ctx: Any) -> Awaitable[Any]:
        return self._call(ctx, self._inner)

    async def _call(self, ctx: Any, call_next: Handler) -> Any:
        result = self._middleware(ctx, call_next)
        while not isinstance(result, self._returns):
            if not inspect.isawaitable(result):
                raise TypeError(
                    f"{self._name} returned {'None' if result is None else type(result).__name__}. "
                    f"It must return {self._returns.__name__}, as with `return await call_next(ctx)`."
                )
            result = await result
        return result


class _StreamingLink(_Link):
    """An agent or chat middleware, which must mean the same whether or not someone listens."""

    def __init__(self, middleware: Callable[..., Any], inner: Handler, returns: type) -> None:
        super().__init__(middleware, inner, returns)
        self._live = is_live(middleware)
        self._is_agent_level = returns is AgentResponse

    def run(self, ctx: ConversationContext) -> Awaitable[Any]:
        return self._call(ctx, self._inner) if ctx.emit is None else self._stream(ctx, Relay.over(ctx.emit))

    async def _stream(self, ctx: ConversationContext, relay: Relay) -> Any:
        since = len(relay.sent)
        if self._live:
            response = await self._call(ctx if ctx.emit is relay else ctx.replace(emit=relay), self._once_heard(relay))
        else:
            self._warn_if_unmarked()
            # Nothing can leak from a run to which nobody listens.
            response = await self._call(ctx.replace(emit=None), self._inner)
        await relay.settle(since, response.messages, self._name, calls=self._is_agent_level)
        return response

    def _once_heard(self, relay: Relay) -> Handler:
        heard = False

        async def call_next(ctx: ConversationContext) -> Any:
            nonlocal heard
            if heard:
                raise AgentError(f"{self._name} retried after output had left. Mark it @buffered to retry in a stream.")
            before = len(relay.sent)
            own = Relay(ctx.emit) if ctx.emit and ctx.emit is not relay else None
            try:
                response = await self._inner(ctx.replace(emit=own) if own else ctx)
            finally:
                heard = len(relay.sent) > before
            if own:  # The middleware's own emit has had its say on these, so they are not sent again.
                relay.sent += [part for part in own.sent if not isinstance(part, Text)]
            return response

        return call_next

    def _warn_if_unmarked(self) -> None:
        if self._live is None:
            self._live = False
            warnings.warn(
                f"{self._name} has no mark, so the stream is held until it returns. "
                "Mark it @live to let updates through at once, or @buffered to hold them on purpose.",
                stacklevel=1,
            )
