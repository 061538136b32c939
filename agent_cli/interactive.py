"""The chat at a terminal, which goes on whatever happens in a turn."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from agent_pipeline import AgentResponse, Media

from . import terminal
from .attachments import attachment
from .keyboard import typed_entries
from .report import usage_line

TakeTurn = Callable[[str, Sequence[Media]], AgentResponse]
_HELP = (
    "Enter sends, and Alt-Enter begins a new line. A pasted text is one turn.",
    "Ctrl-C stops a turn. Ctrl-D or /exit leaves.",
    "/attach FILE sends a file with your next message.",
    "/usage shows the tokens and the cost so far.",
)


def talk(
    take_turn: TakeTurn,
    files: Sequence[Media],
    *,
    title: str,
    remembers_typing: bool,
) -> None:
    terminal.note(f"Chatting with {title}. Ctrl-D leaves, and /help tells more.")
    responses: list[AgentResponse] = []
    for entry in typed_entries(remembered=remembers_typing):
        with _carrying_on():
            match entry.strip().split(" ", 1):
                case ["exit" | "quit" | "/exit" | "/quit"]:
                    return
                case ["/help"] | ["/attach"]:
                    for line in _HELP:
                        terminal.note(line)
                case ["/usage"]:
                    terminal.note(f"Last turn. {usage_line(responses[-1:])}")
                    terminal.note(f"This chat. {usage_line(responses)}")
                case ["/attach", source]:
                    files = [*files, attachment(_unquoted(source.strip()))]
                    terminal.note(f"{files[-1]!r} goes with your next message.")
                case _:
                    sent, files = files, ()  # If it stayed, a file that the model refuses would fail every turn.
                    responses.append(take_turn(entry, sent))


def _unquoted(source: str) -> str:
    """A terminal quotes the path of a file that is dragged onto it."""
    with suppress(ValueError):
        if not Path(source).exists() and len(words := shlex.split(source)) == 1:
            return words[0]
    return source


@contextmanager
def _carrying_on() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, click.Abort):
        terminal.note("Stopped. The conversation goes on.")
    except click.ClickException as error:
        terminal.error(error.format_message())
    except Exception as error:
        if click.get_current_context().find_root().params["debug"]:
            raise
        terminal.error(terminal.describe(error))
