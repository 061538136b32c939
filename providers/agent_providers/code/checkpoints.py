"""Where long code stood when it paused, kept in this process so that `resume` need not replay it all.

Without this, code that pauses often would take time in proportion to the square of its calls. A checkpoint is never
stored, since the interpreter's format may change. Where it is missing, a replay leads to the same place.
"""

from __future__ import annotations

from typing import NamedTuple

from .calls import Ledger
from .sandbox import SandboxCopy

FEWEST_CALLS = 50
"""Code that has made fewer is replayed in no time."""
_MOST_BYTES = 50_000_000
_MOST_KEPT = 100


class Checkpoint(NamedTuple):
    sandbox: SandboxCopy
    ledger: Ledger
    futures: dict[int, int]
    batches: int


class Checkpoints:
    """Keeps each under the random name that the replay log gave its pause. The oldest are dropped first."""

    def __init__(self) -> None:
        self._kept: dict[str, Checkpoint] = {}

    def keep(self, pause: str, checkpoint: Checkpoint) -> None:
        self._kept[pause] = checkpoint
        size = 0
        for place, (name, kept) in enumerate(reversed(list(self._kept.items()))):
            if place < _MOST_KEPT and size + kept.sandbox.size <= _MOST_BYTES:
                size += kept.sandbox.size
            else:
                self._kept.pop(name, None)

    def take(self, pause: str) -> Checkpoint | None:
        """Each serves once, since the code that goes on from it changes its ledger."""
        return self._kept.pop(pause, None)
