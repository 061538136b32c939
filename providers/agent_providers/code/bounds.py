"""How much one piece of code may use."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Bounds:
    """The settings of `CodeMode` that have these names."""

    timeout: float
    compute_timeout: float
    max_calls: int
    max_memory: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            kind, words = (int, "whole number") if name.startswith("max_") else (int | float, "number of seconds")
            if not (isinstance(value, kind) and 0 < value < math.inf):
                raise ValueError(f"CodeMode({name}={value!r}) must be a {words} above 0.")


class CodeStopped(Exception):
    """Ends the code from outside, so that it cannot catch this. The model reads the message."""
