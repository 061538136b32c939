"""State that survives `os.fork`, as gunicorn, Celery and `multiprocessing` call it.

A child gets a copy of all memory but only one thread, so locks that other threads held stay taken for ever.
"""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_generation = 0


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, which Windows lacks because it cannot fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def this_process() -> tuple[int, int]:
    """Differs from the value in every ancestor. An id alone would not, since that of a dead process is used again."""
    return os.getpid(), _generation


class PerProcess(Generic[T]):
    """A value of which each process makes its own. A child keeps its parent's alive, so it never cleans that up."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[tuple[int, int], T] = {}

    def get(self) -> T:
        """The value of this process, which is made on first use."""
        process = this_process()
        if process not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]


def _next_generation() -> None:
    global _generation
    _generation += 1


at_fork(after_in_child=_next_generation)
