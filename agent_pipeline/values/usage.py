"""What models use, in tokens and in dollars."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

# These run on your own machines, where a model may have the name of a hosted one but not its price.
_SELF_HOSTED = ("local", "ollama")


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts.

    Attributes:
        cached_tokens: The input tokens that were read from the vendor's prompt cache.
        reasoning_tokens: The output tokens that the model spent on thinking.
        cache_write_tokens: The input tokens that were written to the prompt cache.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cache_write_tokens: int = 0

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
            self.cache_write_tokens + other.cache_write_tokens,
        )


NO_USAGE = Usage()


@dataclass(frozen=True)
class Prices:
    """A model's prices in US dollars per million tokens. The two for the cache default to that of `input`."""

    input: Decimal | float
    output: Decimal | float
    cached: Decimal | float | None = None
    cache_write: Decimal | float | None = None

    def __post_init__(self) -> None:
        for name, price in vars(self).items():
            if not (is_amount(price) or (price is None and name.startswith("cache"))):
                raise ValueError(f"Prices({name}={price!r}) must be a number of dollars from 0 up.")

    def cost_of(self, usage: Usage) -> Decimal:
        """The cost of `usage` in US dollars."""
        items = (
            (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, self.input),
            (usage.output_tokens, self.output),
            (usage.cached_tokens, self.input if self.cached is None else self.cached),
            (usage.cache_write_tokens, self.input if self.cache_write is None else self.cache_write),
        )
        return sum((tokens * Decimal(str(price)) for tokens, price in items), Decimal()) / 1_000_000


@dataclass(frozen=True, eq=False)
class Charge:
    """What one model call used. Calls are priced one by one, since some vendors ask more for a long request.

    Attributes:
        model: The name that the service gave.
        prices: The client's own, in place of those in the bundled table.
    """

    model: str
    usage: Usage
    provider: str = ""
    prices: Prices | None = None

    @cached_property
    def cost(self) -> Decimal | None:
        """In US dollars, or `None` if the price is unknown."""
        if not self.usage.total_tokens:
            return Decimal()
        if self.prices:
            return self.prices.cost_of(self.usage)
        return None if self.provider in _SELF_HOSTED else _listed_cost(self)


def _listed_cost(charge: Charge) -> Decimal | None:
    """From the table that `genai-prices` ships. It would use the network only if a program started its updater."""
    import genai_prices
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    counts = genai_prices.Usage(
        input_tokens=charge.usage.input_tokens,
        output_tokens=charge.usage.output_tokens,
        cache_read_tokens=charge.usage.cached_tokens,
        cache_write_tokens=charge.usage.cache_write_tokens,
    )
    provider = find_provider_by_id(get_snapshot().providers, charge.provider)
    provider_id = provider.id if provider else None  # Without one, the table goes by the model's name.
    try:
        return genai_prices.calc_price(counts, charge.model, provider_id=provider_id).total_price
    except (LookupError, ValueError):  # The model is not listed, or the service's counts do not add up.
        return None


def is_amount(value: object) -> bool:
    return isinstance(value, Decimal | float | int) and Decimal(value).is_finite() and value >= 0


def total_usage(charges: Iterable[Charge]) -> Usage:
    return sum([charge.usage for charge in charges], NO_USAGE)


def excess(usage: Usage, counted: Usage) -> Usage:
    """What `usage` holds beyond `counted`, such as the tokens that a middleware has added."""
    if usage == counted:
        return NO_USAGE
    return Usage(*[max(getattr(usage, name) - getattr(counted, name), 0) for name in Usage.__dataclass_fields__])
