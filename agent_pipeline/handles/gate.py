"""Keeps one `resume` from spending some of its decisions before another turns out not to fit."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from ..values.decisions import Answer, Approve, Decision
from ..values.errors import DecisionError

# An asker may never report its check, as a remote agent does not. After this long, its value is trusted to fit.
_PATIENCE_SECONDS = 2


class DecisionGate:
    """Only the asker of a nested call has the type that an answer must fit. So the askers wait here for each other."""

    def __init__(self, decisions: Collection[Decision] = ()) -> None:
        self._unchecked = sum(map(_holds_value, decisions)) if len(decisions) > 1 else 0
        self._error: DecisionError | None = None
        self._is_settled = asyncio.Event() if self._unchecked else None

    @contextmanager
    def checking(self, decision: Decision) -> Iterator[None]:
        """Check a new decision within this block, and raise a `DecisionError` if it does not fit."""
        try:
            yield
        except DecisionError as error:
            self._error = self._error or error
            raise
        finally:
            self._unchecked -= _holds_value(decision)
            if self._is_settled and (self._error or self._unchecked <= 0):
                self._is_settled.set()

    async def passed(self) -> None:
        """Await this before spending a decision. It raises the `DecisionError` of any that does not fit."""
        if self._is_settled:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._is_settled.wait()
            self._is_settled.set()
        if self._error:
            raise self._error


def _holds_value(decision: Decision) -> bool:
    return isinstance(decision, Answer) or (isinstance(decision, Approve) and decision.arguments is not None)
