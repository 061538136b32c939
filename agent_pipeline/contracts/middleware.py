"""The shape of a middleware, and the two marks that say how it streams."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any, Protocol, TypeAlias, TypeVar, cast, overload
from weakref import WeakKeyDictionary

from ..values.parts import ToolResult
from ..values.responses import AgentResponse, ChatResponse
from .contexts import AgentContext, ChatContext, FunctionContext

C = TypeVar("C")
R = TypeVar("R")
M = TypeVar("M", bound=Callable[..., Any])


class Next(Protocol):
    """The rest of the pipeline: it takes the level's context and returns the level's whole response."""

    @overload
    async def __call__(self, ctx: AgentContext, /) -> AgentResponse: ...
    @overload
    async def __call__(self, ctx: ChatContext, /) -> ChatResponse: ...
    @overload
    async def __call__(self, ctx: FunctionContext, /) -> ToolResult: ...
    async def __call__(self, ctx: Any, /) -> Any: ...


Middleware: TypeAlias = Callable[[C, Next], Awaitable[R]]
"""An async function of `(ctx, call_next)`. The two type arguments are the level's context and response."""

_MARK = "__streams_live__"
_ORIGINALS: WeakKeyDictionary[object, Callable[..., Any]] = WeakKeyDictionary()


def live(middleware: M) -> M:
    """Let updates pass this middleware at once. It may then add to the answer, but not change what was streamed."""
    return _marked(middleware, True)


def buffered(middleware: M) -> M:
    """Hold updates until this middleware returns. The listener then gets what it returned."""
    return _marked(middleware, False)


def _marked(middleware: M, is_live: bool) -> M:
    if isinstance(middleware, type):
        setattr(middleware, _MARK, is_live)
        return middleware

    # A new function, so that marking a shared middleware for one agent does not unguard another.
    def marked(*args: Any, **kwargs: Any) -> Any:
        return middleware(*args, **kwargs)

    setattr(update_wrapper(marked, middleware), _MARK, is_live)
    _ORIGINALS[marked] = middleware
    return cast(M, marked)


def unmarked(middleware: Callable[..., Any]) -> Callable[..., Any]:
    """The middleware without the wrapper that `live` or `buffered` put around it, which saves a call."""
    return _ORIGINALS.get(middleware, middleware) if isinstance(middleware, FunctionType) else middleware


def is_live(middleware: Callable[..., Any]) -> bool | None:
    """Whether the middleware is marked `live` or `buffered`, and `None` if it has no mark."""
    if _MARK in getattr(middleware, "__dict__", ()):
        return bool(vars(middleware)[_MARK])
    # A class's mark is not inherited by a subclass that has a __call__ of its own.
    cls = next(cls for cls in type(middleware).__mro__ if vars(cls).keys() & {_MARK, "__call__"})
    return getattr(vars(cls).get("__call__"), _MARK, vars(cls).get(_MARK))


def name_of(middleware: object) -> str:
    return getattr(middleware, "__name__", type(middleware).__name__)
