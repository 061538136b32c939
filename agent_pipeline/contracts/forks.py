"""State that survives `os.fork`, as gunicorn, Celery and `multiprocessing` call it.

A child gets a copy of all memory but only one thread, so locks that other threads held stay taken for ever.
"""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

T = TypeVar("T")
_generation = 0
_in_use: "WeakSet[PerProcess[Any]]" = WeakSet()


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, which Windows lacks because it cannot fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def this_process() -> tuple[int, int]:
    """A value that no ancestor of this process has. The pid alone is not enough, since pids are used again."""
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
            _in_use.add(self)
        return self._values[process]


def _next_generation() -> None:
    global _generation
    _generation += 1


def _keep_inherited_values() -> None:
    """Finalizing a connection in the child, even at its exit, would take it out of the parent's event loop too."""
    for instance in list(_in_use):
        import ctypes

        # A reference that nothing owns. One in a global would be dropped when the interpreter exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(instance._values))


at_fork(after_in_child=_next_generation)
at_fork(after_in_child=_keep_inherited_values)
