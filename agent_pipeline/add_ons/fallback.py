"""A client that turns to the next model when one fails."""

from __future__ import annotations

from collections.abc import Awaitable, Iterable
from contextlib import AsyncExitStack
from logging import getLogger

from agent_pipeline import (
    ChatContext,
    ChatResponse,
    ChatTelemetryLayer,
    Emit,
    ModelError,
    RawChatClient,
    SupportsChatGetResponse,
    Update,
)
from agent_pipeline.kit import as_client, close

logger = getLogger("agent_pipeline")


class FallbackClient(RawChatClient):
    """Tries clients in order, for each model call anew, until one answers.

    It moves on after a `ModelError`, unless some of the answer has been streamed. If all fail, the last error is
    raised, and its message tells of the others too.

    Args:
        clients: Clients or model strings. Each makes its own retries first, so consider `max_retries=0`.
    """

    records_spans = True  # One for each attempt, so that errors and tokens are booked to the right vendor.

    def __init__(self, clients: Iterable[SupportsChatGetResponse | str]) -> None:
        self.clients = () if isinstance(clients, str) else tuple(map(as_client, clients))
        if not self.clients:
            raise ValueError("FallbackClient takes a list of clients or model strings, with at least one in it.")
        self.model = getattr(self.clients[0], "model", "")
        self.provider = getattr(self.clients[0], "provider", "")
        self.guards_text = any(getattr(client, "guards_text", False) for client in self.clients)

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Make one model call, with the first client that can."""
        watched = _Watched(ctx.emit) if ctx.emit else None
        failures: list[str] = []
        for client in self.clients[:-1]:
            try:
                return await ChatTelemetryLayer(client).get_response(ctx.replace(emit=watched))
            except ModelError as error:
                # A client with a tool loop of its own may have run tools, which must not run twice.
                if (watched and watched.has_output) or (error.response and error.response.messages):
                    raise
                failures.append(f"{getattr(client, 'model', '') or type(client).__name__}: {error}")
                logger.warning("Turning to the next client after %s", failures[-1])
        try:
            return await ChatTelemetryLayer(self.clients[-1]).get_response(ctx)
        except ModelError as error:
            error.args = ("\nBefore that, ".join([str(error), *reversed(failures)]),)
            raise

    async def aclose(self) -> None:
        """Close every client."""
        async with AsyncExitStack() as stack:
            for client in self.clients:
                stack.push_async_callback(close, client)


class _Watched:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.has_output = False

    def __call__(self, update: Update) -> Awaitable[None]:
        self.has_output = True
        return self._emit(update)
