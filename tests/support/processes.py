"""What Linux tells about processes."""

import os
import sys
from pathlib import Path

import pytest

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


def children():
    """The ids of this process's children, on Linux."""
    return [pid for pid in os.listdir("/proc") if pid.isdigit() and status(pid)[1] == os.getpid()]


def status(pid):
    """A process's state as a letter, and its parent. One that is gone is X."""
    try:
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return "X", 0
    return state, int(parent)
