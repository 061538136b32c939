"""What models and agents return, whole and as updates."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, cast

from typing_extensions import TypeVar

from .messages import Message
from .parts import Part, Text, ToolCall

if TYPE_CHECKING:
    from .documents import Hit

FinishReason: TypeAlias = Literal["stop", "tool_calls", "length", "content_filter", "refusal"]
Status: TypeAlias = Literal["completed", "needs_approval", "failed", "cancelled"]
Output_co = TypeVar("Output_co", covariant=True, default=Any)


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. The cached tokens are among the input tokens, and the reasoning tokens among the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@dataclass(frozen=True, slots=True)
class Update:
    """One piece of a response: some `Text` or `Reasoning`, or a whole `ToolCall` or `ToolResult`."""

    part: Part

    @property
    def text(self) -> str:
        """The answer text in this update, or `""`."""
        return self.part.text if isinstance(self.part, Text) else ""


Emit: TypeAlias = Callable[[Update], Awaitable[None]]


@dataclass(frozen=True)
class Response:
    """What the responses of models and of agents have in common."""

    messages: Sequence[Message]
    _: KW_ONLY
    usage: Usage = Usage()
    finish_reason: FinishReason = "stop"

    def __post_init__(self) -> None:
        object.__setattr__(self, "messages", tuple(self.messages))
        if not all(isinstance(message, Message) for message in self.messages):
            raise TypeError(f"{type(self).__name__} takes a list of messages, such as [Message('assistant', text)].")

    @property
    def text(self) -> str:
        """The last assistant message's text."""
        return next((message.text for message in reversed(self.messages) if message.role == "assistant"), "")

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """Every call in the messages."""
        return tuple([call for message in self.messages for call in message.tool_calls])

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return replace(self, **changes)

    def with_text(self, text: str) -> Self:
        """A copy with another answer. Calls and usage are kept."""
        messages = list(self.messages)
        for index in reversed(range(len(messages))):
            if messages[index].role == "assistant":
                messages[index] = messages[index].with_text(text)
                return self.replace(messages=messages)
        return self.replace(messages=[*messages, Message("assistant", text)]) if text else self


@dataclass(frozen=True, kw_only=True)
class ChatResponse(Response):
    """A chat client's answer.

    Attributes:
        model: The model that answered, as the service names it.
        id: The service's id for the response.
    """

    model: str | None = None
    id: str | None = None


@dataclass(frozen=True, kw_only=True)
class AgentResponse(Response, Generic[Output_co]):
    """The outcome of a run. `messages` are those that the run added, without its input.

    Attributes:
        output: The answer as the run's `output_type`, once the run is completed.
        pending: The calls that wait for approval.
        sources: The passages that retrieval gave the model.
    """

    status: Status = "completed"
    output: Output_co = cast(Any, None)  # noqa: RUF009
    pending: Sequence[ToolCall] = ()
    sources: Sequence[Hit] = ()

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. If the answer changes, `output` is read from it anew when the run ends."""
        copy = replace(self, **changes)
        is_stale = self.output is not None and "output" not in changes and copy.text != self.text
        return replace(copy, output=cast(Any, None)) if is_stale else copy
