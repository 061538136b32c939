"""The record from which code is run again in the same way.

Given the same answers in the same order, code does the same things. The invoker saves the results of calls. This log
saves the rest, as events of the form `[kind, value]`: each call (its name and a digest of its arguments), each sleep,
each reading of the clock, and which calls had ended each time the code woke up. They are notes of the call's thread,
in batches numbered from 0.
"""

from __future__ import annotations

from collections import Counter, deque
from typing import Any

from agent_pipeline import HeldSession

from .bounds import CodeStopped


class ReplayLog:
    def __init__(self, steps: HeldSession) -> None:
        self._steps = steps
        self._batches = 0
        self._to_replay: deque[list[Any]] = deque()
        self._unsaved: list[list[Any]] = []
        while batch := steps.notes.get(f"events {self._batches}"):
            self._to_replay += batch
            self._batches += 1
        self._earlier_calls = Counter(value[0] for kind, value in self._to_replay if kind == "call")

    @property
    def is_replaying(self) -> bool:
        return bool(self._to_replay)

    def recall(self, kind: str) -> Any:
        """The value of the next saved event, which must be of this kind."""
        saved_kind, value = self._to_replay.popleft()
        if saved_kind != kind:
            raise self.diverged()
        return value

    def note(self, kind: str, value: Any) -> Any:
        """Add an event and return its value. In a replay, return the value that it had the first time."""
        if self._to_replay:
            return self.recall(kind)
        self._unsaved.append([kind, value])
        return value

    def expect(self, kind: str, value: Any) -> None:
        """Add an event that must be the same in a replay."""
        if self.note(kind, value) != value:
            raise self.diverged()

    async def save(self) -> None:
        """Called before anything happens that depends on the events so far."""
        if self._unsaved:
            batch, self._unsaved = self._unsaved, []
            await self._steps.save_notes(**{f"events {self._batches}": batch})
            self._batches += 1

    def diverged(self, cause: str = "") -> CodeStopped:
        counts = ", ".join(f"{name} ({count})" for name, count in self._earlier_calls.items()) or "none"
        return CodeStopped(
            "It was interrupted, and its replay diverged from its first run, as when the functions have changed. "
            f"Calls from the first run, any of which may have taken effect: {counts}. {cause}".strip()
        )
