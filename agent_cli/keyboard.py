"""What the person at the terminal types. A pasted text of many lines is one entry."""

from __future__ import annotations

from collections.abc import Iterator

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from . import terminal
from .session_file import DATA_FOLDER, make_data_folder

_keys = KeyBindings()


@_keys.add("enter")
@_keys.add("c-j")
def _send_unless_pasting(event: KeyPressEvent) -> None:
    """Some terminals do not mark a paste. There, a line end with more text right behind it is part of one."""
    waiting = (press.key for press in event.key_processor.input_queue)
    if any(not isinstance(key, Keys) for key in waiting):
        event.current_buffer.insert_text("\n")
    else:
        event.current_buffer.validate_and_handle()


@_keys.add("escape", "enter")
def _begin_new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


@_keys.add("tab")
def _insert_tab(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\t")


def typed_entries(*, remembered: bool) -> Iterator[str]:
    """Each entry up to Ctrl-D. Those that are `remembered` come back with the up arrow in later chats too."""
    session = _session(_saved_history() if remembered else InMemoryHistory())
    while True:
        try:
            terminal.aside.print()
            entry = session.prompt([("ansicyan bold", "> ")], prompt_continuation="  ")
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if entry.strip():
            yield entry.strip("\n")  # Spaces stay, since pasted code may begin with them.


def read_answer(question: str) -> str:
    terminal.note(question, "bold")
    try:
        return _session(InMemoryHistory()).prompt([("ansiyellow bold", "? ")], prompt_continuation="  ").strip()
    except EOFError:
        raise click.Abort from None


def _session(history: History) -> PromptSession[str]:
    output = create_output(always_prefer_tty=True)  # Standard output may be meant for the answers alone.
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # Only menus need the cursor's position, and some terminals never tell it.
    return PromptSession(history=history, key_bindings=_keys, output=output, multiline=True, enable_suspend=True)


def _saved_history() -> History:
    path = DATA_FOLDER / "typed-history"
    try:
        make_data_folder()
        path.touch(mode=0o600)
        path.open("ab").close()
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
