"""Names for those who hold a lease, from which a process on the same machine can tell that one is gone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from agent_pipeline.kit import at_fork

_active: set[str] = set()


@contextmanager
def new_holder() -> Iterator[str]:
    holder = f"{_machine()} {os.getpid()} {os.urandom(8).hex()}"
    _active.add(holder)
    try:
        yield holder
    finally:
        _active.remove(holder)


def is_gone(holder: str) -> bool:
    """True only where it is certain. For any other holder, the lease has to run out."""
    machine, process, _ = holder.split(" ")
    if not machine or machine != _machine():
        return False
    if int(process) == os.getpid():
        return holder not in _active
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _machine() -> str:
    """Names the processes that see each other's ids. Containers share a boot, but not a namespace. Linux only."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return ""


at_fork(after_in_child=_machine.cache_clear)  # A child may be the first process of a new namespace.
