"""The standard stack of layers around one vendor's client."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from functools import wraps
from typing import Any, Self

from ..contracts.answers import recorded_answer
from ..contracts.closing import Closing, close
from ..contracts.contexts import ChatContext, FunctionContext
from ..contracts.middleware import Middleware
from ..contracts.protocols import SupportsChatGetResponse
from ..middleware.layers import ChatMiddlewareLayer
from ..telemetry.layers import ChatTelemetryLayer
from ..values.options import Limits
from ..values.parts import ToolResult
from ..values.responses import ChatResponse
from ..values.usage import Prices
from .loop import FunctionInvocationLayer
from .model_strings import as_client


class RawChatClient(Closing, ABC):
    """One vendor's wire format, and nothing else. The tools on offer and the usage are recorded on each answer.

    Attributes:
        model: Names the model in telemetry.
        provider: Names the vendor in telemetry and in the table of prices.
        prices: The model's prices, in place of those in the bundled table.
    """

    model: str = ""
    provider: str = ""
    prices: Prices | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if (call := vars(cls).get("get_response")) and not getattr(call, "__isabstractmethod__", False):

            @wraps(call)
            async def get_response(self: RawChatClient, ctx: ChatContext, *args: Any, **kwargs: Any) -> ChatResponse:
                bound = call.__get__(self)
                return await recorded_answer(self, lambda ctx: bound(ctx, *args, **kwargs), ctx)

            cls.get_response = get_response  # type: ignore[method-assign]

    @abstractmethod
    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call. If `ctx.emit` is set, also push each piece with `await ctx.emit(Update(part))`."""


class ChatClient(Closing):
    """The tool loop, chat middleware and telemetry around a raw client or a model string."""

    def __init__(
        self,
        inner: SupportsChatGetResponse | str,
        *,
        chat_middleware: Iterable[Middleware[ChatContext, ChatResponse]] = (),
        function_middleware: Iterable[Middleware[FunctionContext, ToolResult]] = (),
        limits: Limits | None = None,
    ) -> None:
        self.inner = as_client(inner)
        self._build(tuple(chat_middleware), tuple(function_middleware), limits)

    def _build(
        self,
        chat_middleware: tuple[Middleware[ChatContext, ChatResponse], ...],
        function_middleware: tuple[Middleware[FunctionContext, ToolResult], ...],
        limits: Limits | None,
    ) -> None:
        self._chat_middleware, self._function_middleware, self._limits = chat_middleware, function_middleware, limits
        model = ChatMiddlewareLayer(ChatTelemetryLayer(self.inner), chat_middleware)
        self.guards_text = model.guards_text
        self._stack = FunctionInvocationLayer(model, function_middleware, limits=limits)

    def with_guards(
        self,
        chat_middleware: Iterable[Middleware[ChatContext, ChatResponse]],
        function_middleware: Iterable[Middleware[FunctionContext, ToolResult]],
        limits: Limits | None,
    ) -> Self:
        """A copy with more middleware outside its own, and with the stricter of the limits."""
        client = copy(self)
        client._build(
            (*chat_middleware, *self._chat_middleware),
            (*function_middleware, *self._function_middleware),
            limits.within(self._limits) if limits else self._limits,
        )
        return client

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Run the tool loop to its end."""
        return await self._stack.get_response(ctx)

    async def aclose(self) -> None:
        """Close the raw client."""
        await close(self.inner)
