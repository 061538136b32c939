"""Settings for a model call, and limits for a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from .usage import is_amount


@dataclass(frozen=True, kw_only=True)
class ChatOptions:
    """How the model should answer. What is `None` is left to the vendor.

    Attributes:
        tool_choice: `auto`, `none`, `required` or a tool's name. The last two hold until a tool has been called.
        reasoning_effort: Such as `none`, `low`, `medium` or `high`.
        extra: Fields of the vendor's own, merged into the request.
    """

    temperature: float | None = None
    max_output_tokens: int | None = None
    tool_choice: str | None = None
    reasoning_effort: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)

    def overridden_by(self, other: ChatOptions) -> ChatOptions:
        """These options, with every field that `other` sets taken from there."""
        if other is NO_OPTIONS:
            return self
        changes = {name: value for name, value in vars(other).items() if value is not None}
        changes["extra"] = {**self.extra, **(other.extra or {})}
        return replace(self, **changes)


NO_OPTIONS = ChatOptions()


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that one run may use. `None` lifts a limit.

    Attributes:
        tokens: Input and output together, of the run and all that works within it. Checked before each model call.
        result_chars: The length at which a tool's result is cut.
        cost: US dollars, counted and checked like `tokens`. A model whose price is unknown ends the run.
    """

    model_calls: int | None = 50
    tool_calls: int | None = None
    tokens: int | None = None
    result_chars: int | None = 50_000
    cost: Decimal | float | None = None

    def __post_init__(self) -> None:
        if self.cost is not None and not is_amount(self.cost):
            raise ValueError(f"Limits(cost={self.cost!r}) must be a number of dollars from 0 up, or None for no limit.")
        for name, value in vars(self).items():
            if name != "cost" and value is not None and (not isinstance(value, int) or value < 0):
                raise ValueError(f"Limits({name}={value!r}) must be a whole number from 0 up, or None for no limit.")

    def within(self, other: Limits | None) -> Limits:
        """The stricter of the two, field by field."""
        if other is None:
            return self
        pairs = {name: (value, getattr(other, name)) for name, value in vars(self).items()}
        return Limits(**{name: min((n for n in pair if n is not None), default=None) for name, pair in pairs.items()})
