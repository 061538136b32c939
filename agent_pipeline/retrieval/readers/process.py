"""Runs converters in a child process, so that a file which crashes one or fills its memory fails alone.

`multiprocessing` would run the user's script again in the child, unless that has a `__main__` guard.
"""

from __future__ import annotations

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from .reading import Reading

_MEMORY_GB = 2
_MINUTES = 10
_TOO_MUCH_MEMORY = f"Reading it takes more than {_MEMORY_GB} GB of memory"


class ReaderProcess:
    """Starts with the first file, and again after a crash."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._lock = threading.Lock()  # `close` comes from another thread than `run`.

    def run(self, reader: Callable[..., Reading], *arguments: object) -> Reading:
        child = self._started()
        assert child.stdin and child.stdout
        try:
            pickle.dump((reader, arguments), child.stdin)
            child.stdin.flush()
            outcome: Reading | str = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._stop()
            raise ValueError(f"{_TOO_MUCH_MEMORY} or {_MINUTES} minutes, or it crashed the converter.") from None
        if isinstance(outcome, str):
            raise ValueError(outcome)
        return outcome

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _started(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_closed:
                raise ValueError("The reading was cancelled.")
            self._child = self._child or subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            )
            return self._child

    def _stop(self) -> None:
        with self._lock:
            child, self._child = self._child, None
        if child:
            with suppress(BrokenPipeError), child:  # Leaving the block closes the pipes and waits.
                child.kill()


def serve() -> None:
    """The child. It ends when the parent closes the pipe, or dies."""
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    logging.disable()
    if sys.platform == "linux":
        import resource

        if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[0] < _MEMORY_GB << 30:
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_GB << 30, _MEMORY_GB << 30))
    set_alarm = getattr(signal, "alarm", lambda seconds: None)  # It ends the process. Windows has none.
    while True:
        reader, arguments = pickle.load(sys.stdin.buffer)
        set_alarm(60 * _MINUTES)
        try:
            outcome = reader(*arguments)
        except MemoryError:
            outcome = f"{_TOO_MUCH_MEMORY}."
        except RecursionError:
            outcome = "Its content is nested too deeply."
        except ValueError as error:
            outcome = str(error) if type(error) is ValueError else f"It is damaged: {error}"
        except Exception as error:  # A parser may raise anything for a damaged file.
            outcome = f"It is damaged: {str(error) or type(error).__name__}"
        set_alarm(0)
        pickle.dump(outcome, replies)
        replies.flush()
