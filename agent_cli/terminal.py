"""Everything that is printed passes through here, since text from models and APIs may hold terminal escapes."""

from __future__ import annotations

import json
import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from agent_pipeline import AgentError, Media, ToolCall, ToolResult

out = Console(markup=False, emoji=False, highlight=False)
aside = Console(stderr=True, markup=False, emoji=False, highlight=False)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

# Control characters other than tab and newline, marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """The text with its controls spelled out, in a form that also keeps JSON valid."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def as_json(value: object, indent: int | None = None) -> str:
    return harmless(json.dumps(value, indent=indent, ensure_ascii=False, default=str))


def write(text: str) -> None:
    """A result, on standard output and exactly as it is."""
    print(harmless(text), flush=True)


def write_json(value: object) -> None:
    write(as_json(value, indent=2))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In columns for a person. For a program, with tabs between the cells and no headings."""
    if not out.is_terminal:
        for row in rows:
            write("\t".join(map(one_line, row)))
        return
    columns = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        columns.add_row(*map(one_line, row))
    out.print(columns)


def tool_line(part: ToolCall | ToolResult) -> str:
    if isinstance(part, ToolCall):
        return f"→ {part.name} {as_json(part.arguments)}"
    return f"← {' '.join(repr(item) if isinstance(item, Media) else item.text for item in part.parts)}"


def note(text: str, style: str = "dim") -> None:
    aside.print(one_line(text), style=style, soft_wrap=True)


def warn(text: str) -> None:
    note(f"Warning: {text}", "yellow")


def error(text: str) -> None:
    note(f"Error: {text}", "red")


def describe(failure: BaseException) -> str:
    if isinstance(failure, AgentError | OSError | ValueError):
        return str(failure)
    return f"{type(failure).__name__}: {failure} (agent-pipeline --debug shows where)"


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


@contextmanager
def working(text: str) -> Iterator[None]:
    with aside.status(Text(one_line(text))):
        yield


def show_warnings_in_one_line() -> None:
    logging.basicConfig(handlers=[_OneLineLog()])
    logging.getLogger().setLevel(logging.WARNING)
    warnings.showwarning = lambda message, *_, **__: warn(str(message))


class _OneLineLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info and record.exc_info[1]
        warn(f"{record.getMessage()}: {describe(cause)}" if cause else record.getMessage())
