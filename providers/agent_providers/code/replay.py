"""The record from which code is run again in the same way.

Given the same answers in the same order, code does the same things. The invoker saves the results of calls. This log
saves the rest, as events of the form `[kind, value]`: each call (its name and a digest of its arguments), each sleep,
each reading of the clock, and which calls had ended each time the code woke up. They are notes of the call's thread,
in batches numbered from 0. The note `pause` is a random name for the latest pause.
"""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

from agent_pipeline import HeldSession

from .bounds import CodeStopped


class ReplayLog:
    def __init__(self, steps: HeldSession) -> None:
        self._steps = steps
        self.batches = 0
        self.last_pause: str = steps.notes.get("pause", "")
        self._to_replay: deque[list[Any]] = deque()
        self._unsaved: list[list[Any]] = []

    def replay_from(self, first_batch: int) -> None:
        batches = list(self._saved(first_batch))
        self._to_replay = deque(event for batch in batches for event in batch)
        self.batches = first_batch + len(batches)

    def _saved(self, first_batch: int) -> Iterator[Any]:
        return takewhile(bool, (self._steps.notes.get(f"events {number}") for number in count(first_batch)))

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

    async def save(self, **notes: Any) -> None:
        """Called before anything happens that depends on the events so far."""
        if self._unsaved:
            notes[f"events {self.batches}"], self._unsaved = self._unsaved, []
            self.batches += 1
        if notes:
            await self._steps.save_notes(**notes)

    async def save_pause(self) -> None:
        self.last_pause = os.urandom(12).hex()
        await self.save(pause=self.last_pause)

    def diverged(self, cause: str = "") -> CodeStopped:
        calls = Counter(value[0] for batch in self._saved(0) for kind, value in batch if kind == "call")
        counts = ", ".join(f"{name} ({times})" for name, times in calls.items()) or "none"
        return CodeStopped(
            "It was interrupted, and its replay diverged from its first run, as when the functions have changed. "
            f"Calls from the first run, any of which may have taken effect: {counts}. {cause}".strip()
        )
