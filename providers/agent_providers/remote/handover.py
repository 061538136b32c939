"""Tells a remote agent whether its run is cancelled for good, or only moves to another process."""

from collections.abc import Callable
from contextvars import ContextVar

is_handed_over: ContextVar[Callable[[], bool]] = ContextVar("is_handed_over", default=lambda: False)
"""Holds a function to ask at a cancellation. If the run will be resumed elsewhere, the remote work must go on."""
