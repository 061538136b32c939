"""The one method of an agent, and the one method of a chat client. Each layer offers that of what it wraps."""

from collections.abc import Iterator
from typing import Protocol, TypeVar, runtime_checkable

from ..values.responses import AgentResponse, ChatResponse
from .contexts import AgentContext, ChatContext

T = TypeVar("T")
_MOST_LAYERS = 20  # A mock has an `inner` at every depth.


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


def layers_of(layer: object) -> Iterator[object]:
    """A layer and all that it wraps, from the outside in. Each offers the next as `inner`."""
    for _ in range(_MOST_LAYERS):
        yield layer
        if (layer := getattr(layer, "inner", None)) is None:
            return


def innermost(layer: object, attribute: str, kind: type[T]) -> T | None:
    """What the raw client under any number of layers says of itself, such as its `model`."""
    return next((value for item in layers_of(layer) if isinstance(value := getattr(item, attribute, None), kind)), None)
