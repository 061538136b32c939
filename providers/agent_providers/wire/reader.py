"""The half of a vendor's client that reads."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable

from agent_pipeline import FinishReason, Part, Usage

from .bodies import Json


class Reader(ABC):
    """Puts one response together, from a stream's events or from a whole body.

    Attributes:
        is_complete: Whether the service has said that the answer is whole.
        is_closed: Whether it has also said that no more events follow.
        finish_reason: Set where the answer did not simply end.
    """

    is_complete = False
    is_closed = False
    finish_reason: FinishReason | None = None
    model: str | None = None
    id: str | None = None

    @abstractmethod
    def read_event(self, event: Json) -> Iterable[Part]:
        """Take in an event, and return the text and reasoning that it adds."""

    def read_done(self) -> None:
        """Take in `[DONE]`."""
        self.is_closed = True

    @abstractmethod
    def read_body(self, body: Json) -> None:
        """Take in a whole body."""

    @abstractmethod
    def parts(self) -> list[Part]:
        """All that was read. A part's `vendor_data` is whatever the vendor must get back with it."""

    @abstractmethod
    def usage(self) -> Usage: ...


class Failure(Exception):
    """Raised by a reader, with an error that the service sent in a response of status 200."""


def new_call_id() -> str:
    return f"call_{os.urandom(12).hex()}"
