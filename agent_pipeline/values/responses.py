"""What models and agents return, whole and as updates."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from typing import Any, Generic, Literal, Self, TypeAlias, cast

from typing_extensions import TypeVar

from .documents import Hit
from .messages import Message
from .parts import Citation, Part, Progress, Text, ToolCall
from .usage import NO_USAGE, Charge, Usage, excess, total_usage

FinishReason: TypeAlias = Literal["stop", "tool_calls", "length", "content_filter", "refusal"]
Status: TypeAlias = Literal["completed", "needs_approval", "failed", "cancelled"]
Output_co = TypeVar("Output_co", covariant=True, default=Any)


@dataclass(frozen=True, slots=True)
class Update:
    """One piece of a response: some `Text` or `Reasoning`, a whole `ToolCall` or `ToolResult`, or a `Progress`.

    Attributes:
        path: The names of the agents within this one that it comes from, outermost first. `()` for the agent's own.
        call_ids: The ids of the tool calls that it comes from, outermost first.
        restarts: Whether the answer begins anew here, because the one before it was not valid structured output.
    """

    part: Part | Progress
    path: tuple[str, ...] = ()
    call_ids: tuple[str, ...] = ()
    restarts: bool = False

    @property
    def text(self) -> str:
        """The answer text in this update, or `""`."""
        return self.part.text if isinstance(self.part, Text) else ""


Emit: TypeAlias = Callable[[Update], Awaitable[None]]

END_OF_TEXT = Text("")
"""The part, known by identity, that tells a filter to release the text that it holds back. A stream hides it."""


@dataclass(frozen=True)
class BaseResponse:
    """What the responses of models and of agents have in common.

    Attributes:
        charges: What each model call used, including those whose answers were discarded.
    """

    messages: Sequence[Message]
    _: KW_ONLY
    usage: Usage = NO_USAGE
    finish_reason: FinishReason = "stop"
    charges: Sequence[Charge] = field(default=(), compare=False, repr=False)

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

    @property
    def usage_by_model(self) -> dict[str, Usage]:
        """What each model used, under the name that its service gave."""
        by_model: dict[str, Usage] = {}
        for charge in self.all_charges():
            by_model[charge.model] = by_model.get(charge.model, NO_USAGE) + charge.usage
        return by_model

    @property
    def cost(self) -> Decimal | None:
        """The cost in US dollars, or `None` if the price of a model is unknown."""
        costs = [charge.cost for charge in self.all_charges()]
        return None if None in costs else sum(filter(None, costs), Decimal())

    def all_charges(self) -> Sequence[Charge]:
        """`charges`, and one for any usage that a middleware has added, which counts as the last model's."""
        if self.usage == NO_USAGE:  # As from a cache, which keeps the charges of the call that filled it.
            return ()
        if (added := excess(self.usage, total_usage(self.charges))) == NO_USAGE:
            return self.charges
        last = self.charges[-1] if self.charges else Charge(getattr(self, "model", None) or "", NO_USAGE)
        return (*self.charges, Charge(last.model, added, last.provider, last.prices))

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}. It has: {', '.join(vars(self))}.")
        copy = object.__new__(type(self))  # Several times quicker than dataclasses.replace.
        vars(copy).update(vars(self), **changes)
        if "messages" in changes:
            copy.__post_init__()
        return copy

    def with_text(self, text: str) -> Self:
        """A copy with another answer. Calls and usage are kept."""
        messages = list(self.messages)
        for index in reversed(range(len(messages))):
            if messages[index].role == "assistant":
                messages[index] = messages[index].with_text(text)
                return self.replace(messages=messages)
        return self.replace(messages=[*messages, Message("assistant", text)]) if text else self


@dataclass(frozen=True, kw_only=True)
class ChatResponse(BaseResponse):
    """A chat client's answer.

    Attributes:
        model: The model that answered, as the service names it.
        id: The service's id for the response.
        tools: The tools that were on offer when the model gave this answer, which are those that may run. It is
            recorded for you, and `None` until then.
    """

    model: str | None = None
    id: str | None = None
    tools: Sequence[Any] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class AgentResponse(BaseResponse, Generic[Output_co]):
    """The outcome of a run. `messages` are those that the run added, without its input.

    Attributes:
        output: The answer as the run's `output_type`, once the run is completed.
        pending: The calls that wait for approval or for an answer. Ours are `PendingCall`s.
        sources: The passages that retrieval gave the model, and the `Citation`s in its answers.
        author: The name of the agent that answered. In a team, that of the member.
    """

    status: Status = "completed"
    output: Output_co = cast(Any, None)  # noqa: RUF009
    pending: Sequence[ToolCall] = ()
    sources: Sequence[Hit | Citation] = ()
    author: str | None = field(default=None, compare=False)

    def _repr_html_(self) -> str:
        """For Jupyter. The answer stays text, since as Markdown it could make the notebook load a remote image."""
        from html import escape

        facts = [
            self.status,
            f"{self.usage.total_tokens:,} tokens",
            *(f"called {call.name}" for call in self.tool_calls),
        ]
        facts += [f"waits for a decision on {call.name}" for call in self.pending]
        summary = escape(" · ".join(dict.fromkeys(facts)))
        return f'<div style="white-space: pre-wrap">{escape(self.text)}</div><small>{summary}</small>'

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. If the answer changes, `output` is read from it anew when the run ends."""
        copy = super().replace(**changes)
        is_stale = self.output is not None and "output" not in changes and copy.text != self.text
        return copy.replace(output=None) if is_stale else copy
