"""What a run has used, and the limits on that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ..values.errors import LimitError
from ..values.options import Limits
from ..values.usage import NO_USAGE, Charge


class Meter:
    """Counts for one run. Tokens and cost also count for every run around it.

    Args:
        outer: The meter of the run within which this one works.
        shares_calls: Whether model calls and tool calls count for that run too, as a member's do for its team.

    Attributes:
        limits: The run's own. The tool loop sets them, and so can any kind of agent.
        charges: What each model call has used, in order.
        on_run: Called with each `Run` that begins within this one.
    """

    def __init__(self, outer: Meter | None = None, *, shares_calls: bool = False) -> None:
        self.limits: Limits | None = None
        self.usage = NO_USAGE
        self.charges: dict[Charge, None] = {}
        self.model_calls = 0
        self.tool_calls: Counter[str] = Counter()
        self.on_run: Callable[[Any], None] | None = outer.on_run if outer else None
        self._earlier_tokens = 0
        self._outer: tuple[Meter, ...] = (outer, *outer._outer) if outer else ()
        self._outer_for_calls: tuple[Meter, ...] = (outer, *outer._outer_for_calls) if outer and shares_calls else ()
        self._cost = Decimal()
        self._unpriced: list[Charge] = []

    def add(self, charges: Iterable[Charge]) -> None:
        """Count those of the charges that are not counted yet."""
        for charge in charges:
            for meter in (self, *self._outer):
                if charge not in meter.charges:
                    meter.charges[charge] = None
                    meter.usage += charge.usage
                    meter._unpriced.append(charge)

    def count_model_call(self) -> None:
        """Count a model call that is about to be made, or raise a `LimitError` if it may not be."""
        self.check()
        for meter in (self, *self._outer_for_calls):
            if meter.limits and (limit := meter.limits.model_calls) is not None and meter.model_calls >= limit:
                raise LimitError(f"The run reached its limit of {limit} model calls: Limits(model_calls=).")
        for meter in (self, *self._outer_for_calls):
            meter.model_calls += 1

    def check_tool_call(self) -> None:
        """Raise a `LimitError` if no further tool call may be made."""
        for meter in (self, *self._outer_for_calls):
            if meter.limits and (limit := meter.limits.tool_calls) is not None and meter.tool_calls.total() >= limit:
                raise LimitError(f"The run reached its limit of {limit} tool calls: Limits(tool_calls=).")

    def count_tool_call(self, name: str) -> None:
        """Count a call of the tool with this name."""
        for meter in (self, *self._outer_for_calls):
            meter.tool_calls[name] += 1

    def check(self) -> None:
        """Raise a `LimitError` if this run, or one around it, has used up its tokens or its money."""
        self.check_prices()
        for meter in (self, *self._outer):
            if (limits := meter.limits) is None:
                continue
            if limits.tokens is not None and meter._earlier_tokens + meter.usage.total_tokens >= limits.tokens:
                raise LimitError(f"The run reached its limit of {limits.tokens} tokens: Limits(tokens=).")
            if limits.cost is not None and meter._cost >= Decimal(str(limits.cost)):
                raise LimitError(f"The run reached its limit of {limits.cost} dollars: Limits(cost=).")

    def check_prices(self) -> None:
        """Raise a `LimitError` if a limit on cost applies and cannot be kept, because a price is unknown."""
        for meter in (self, *self._outer):
            while meter.limits and meter.limits.cost is not None and meter._unpriced:
                if (cost := meter._unpriced[-1].cost) is None:
                    raise LimitError(
                        f"The price of the model {meter._unpriced[-1].model!r} is unknown, so Limits(cost=) cannot "
                        "be kept. Give its client prices=Prices(input=..., output=...)."
                    )
                meter._cost += cost
                meter._unpriced.pop()

    def counts(self) -> dict[str, Any]:
        """What counts towards the limits so far, as JSON values. The cost is worked out only under a limit on it."""
        with suppress(LimitError):
            self.check_prices()
        calls = {"model_calls": self.model_calls, "tool_calls": dict(self.tool_calls)}
        return calls | {"tokens": self._earlier_tokens + self.usage.total_tokens, "cost": str(self._cost)}

    def go_on_from(self, counts: Mapping[str, Any]) -> None:
        """Begin with at least these `counts` of an earlier attempt. They bear on the limits, and not on `usage`."""
        self.model_calls = max(self.model_calls, counts.get("model_calls", 0))
        self.tool_calls |= Counter(counts.get("tool_calls"))
        self._earlier_tokens = max(self._earlier_tokens, counts.get("tokens", 0))
        self._cost = max(self._cost, Decimal(counts.get("cost", 0)))
