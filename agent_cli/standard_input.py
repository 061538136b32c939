"""What was piped to the command.

A program that starts this one often leaves standard input open and never writes to it. That looks the same as a slow
program in a pipeline, so the wait is bounded, unless a person is watching who can stop it.
"""

from __future__ import annotations

import os
import sys
import threading
from queue import Empty, SimpleQueue

import click

from . import terminal

MOST_BYTES = 100 * 1024 * 1024
_LONGEST_SILENCE_SECONDS = 5


def is_piped() -> bool:
    return not sys.stdin.isatty()


def read_to_end() -> bytes:
    data = sys.stdin.buffer.read(MOST_BYTES + 1)
    check_size(len(data), "Standard input")
    return data


def read_what_comes() -> bytes:
    """All of standard input, or with a warning what came before it fell silent."""
    chunks: SimpleQueue[bytes] = SimpleQueue()
    # A thread, since Windows cannot wait for a pipe with a time limit.
    threading.Thread(target=_pass_on, args=(chunks,), daemon=True).start()
    data = bytearray()
    patience: int | None = _LONGEST_SILENCE_SECONDS
    while True:
        try:
            chunk = chunks.get(timeout=patience)
        except Empty:
            if _is_typed_pipeline():
                terminal.note("Waiting for the piped text to end. Ctrl-C stops.")
                patience = None
                continue
            terminal.warn(
                f"Standard input is open but was silent for {patience} seconds, so the model gets "
                f"{f'the {len(data):,} bytes that came' if data else 'only the prompt'}. "
                "To wait for its end, add `-a -`. To skip the wait, add `< /dev/null`."
            )
            chunk = b""
        if not chunk:
            return bytes(data)
        data += chunk
        check_size(len(data), "Standard input")


def check_size(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise click.UsageError(f"{name} holds more than {MOST_BYTES >> 20} MB, which no model takes.")


def _pass_on(chunks: SimpleQueue[bytes]) -> None:
    """Reads the descriptor, because Python cannot exit while a thread waits within `sys.stdin`."""
    size = 0
    try:
        while size <= MOST_BYTES and (chunk := os.read(sys.stdin.fileno(), 1 << 16)):
            size += len(chunk)
            chunks.put(chunk)
    except OSError:  # `nohup` leaves a standard input that cannot be read.
        pass
    chunks.put(b"")


def _is_typed_pipeline() -> bool:
    """An interactive shell gives a pipeline a process group of its own, which the first command leads."""
    if sys.platform == "win32" or not sys.stderr.isatty():
        return False
    return os.getpgrp() not in (os.getpid(), os.getpgid(os.getppid()))
