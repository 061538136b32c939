"""What the person at the terminal types. A pasted text of many lines is one entry.

This uses Python's own readline, since prompt_toolkit would add 5 MB to the plain install.
"""

from __future__ import annotations

import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import click

from . import terminal
from .session_file import DATA_FOLDER, make_data_folder

try:
    import readline
except ImportError:  # As on Windows, whose console edits lines itself.
    _HAS_READLINE = False
else:
    _HAS_READLINE = True
    readline.set_auto_history(False)  # The answer to a question is not worth recalling.
    if "libedit" not in (readline.__doc__ or ""):  # What macOS has in its place knows neither setting.
        readline.parse_and_bind("set enable-bracketed-paste on")
        readline.parse_and_bind(r'"\e\r": "\C-v\C-j"')  # Alt-Enter begins a new line.

_LINES_REMEMBERED = 1000
_LONGEST_GAP_IN_A_PASTE_SECONDS = 0.02


def typed_entries(*, remembered: bool) -> Iterator[str]:
    """Each entry up to Ctrl-D. Those that are `remembered` come back with the up arrow in later chats too."""
    with _saved_history() if remembered and _HAS_READLINE else nullcontext():
        while True:
            try:
                entry = _read_entry("\n> ").strip("\n")  # Spaces stay, since pasted code may begin with them.
            except KeyboardInterrupt:
                continue
            except EOFError:
                terminal.aside.print()
                return
            if entry.strip():
                if _HAS_READLINE:
                    readline.add_history(entry)
                yield entry


def read_answer(question: str) -> str:
    terminal.note(question, "bold")
    try:
        return _read_entry("? ").strip()
    except EOFError:
        raise click.Abort from None


def _read_entry(prompt: str) -> str:
    """Some terminals do not mark a paste. It is then recognised by more text right after the end of a line."""
    with _prompting_on_the_terminal():
        lines = [input(prompt)]
        with suppress(EOFError):
            while _is_more_coming():
                lines.append(input("  "))
    return "\n".join(lines)


def _is_more_coming() -> bool:
    if sys.platform == "win32":
        import msvcrt

        time.sleep(_LONGEST_GAP_IN_A_PASTE_SECONDS)
        return msvcrt.kbhit()
    return bool(select.select([sys.stdin], [], [], _LONGEST_GAP_IN_A_PASTE_SECONDS)[0])


@contextmanager
def _prompting_on_the_terminal() -> Iterator[None]:
    """readline draws on standard output, which may be a file that is meant for the answers alone."""
    sys.stdout.flush()
    original = os.dup(1)
    if not os.isatty(1):
        os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)


@contextmanager
def _saved_history() -> Iterator[None]:
    path = DATA_FOLDER / "typed-lines"
    readline.set_history_length(_LINES_REMEMBERED)
    with suppress(OSError):
        readline.read_history_file(path)
    try:
        yield
    finally:
        with suppress(OSError):
            make_data_folder()
            readline.write_history_file(path)
