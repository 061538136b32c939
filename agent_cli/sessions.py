"""`agent-pipeline sessions`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import click

from agent_pipeline import Media, Message, SessionError, Text, ToolCall, ToolResult

from . import terminal
from .session_file import ChatSettings, SessionFile

T = TypeVar("T")
_store_flag = click.option(
    "--store",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The SQLite file, in place of the command's own.",
)


def complete_session(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    with suppress(SessionError):
        return [name for name in _with_file(ctx.params.get("store"), SessionFile.names) if name.startswith(begun)]
    return []


@click.group()
def sessions() -> None:
    """List, show and delete saved conversations."""


@sessions.command("list")
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@_store_flag
@terminal.json_flag
def list_sessions(limit: int | None, store: Path | None, as_json: bool) -> None:
    """List the conversations, with the newest first."""

    async def describe(file: SessionFile) -> list[dict[str, Any]]:
        return [
            {
                "session": name,
                "updated": datetime.fromtimestamp(updated).astimezone().isoformat(timespec="seconds"),
                "model": (settings := await file.settings(name) or ChatSettings()).model or settings.agent,
                "opening": _shortened(opening),
            }
            for name, updated, opening in await file.listing(limit)
        ]

    rows = _with_file(store, describe)
    if as_json:
        terminal.write_json(rows)
    elif rows:
        cells = [(r["session"], r["updated"][:16].replace("T", " "), r["model"] or "", r["opening"]) for r in rows]
        terminal.table(("Session", "Last used", "Model", "Begins with"), cells)
    else:
        terminal.note("There are no conversations yet.")


@sessions.command()
@click.argument("name", required=False, shell_complete=complete_session)
@_store_flag
@terminal.json_flag
def show(name: str | None, store: Path | None, as_json: bool) -> None:
    """Print a conversation, by default the last one."""

    async def transcript(file: SessionFile) -> str:
        session = name or await file.last()
        await _check_names(file, [session])
        if as_json:
            return terminal.as_json(await file.history.export_session(session), indent=2)
        return "\n\n".join("\n".join(_lines(message)) for message in await file.history.get_messages(session))

    terminal.write(_with_file(store, transcript))


@sessions.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, shell_complete=complete_session)
@_store_flag
def delete(names: Sequence[str], store: Path | None) -> None:
    """Delete conversations for good."""

    async def delete_all(file: SessionFile) -> None:
        await _check_names(file, names)
        for name in dict.fromkeys(names):
            await file.history.delete_session(name)
            terminal.note(f"Deleted {name}.")

    _with_file(store, delete_all)


def _with_file(store: Path | None, work: Callable[[SessionFile], Awaitable[T]]) -> T:
    async def run() -> T:
        async with (file := SessionFile(store)).history:
            return await work(file)

    return asyncio.run(run())


async def _check_names(file: SessionFile, names: Sequence[str]) -> None:
    known = set(await file.names())
    for name in names:
        if name in known:
            continue
        if (settings := await file.settings(name)) and settings.agent:
            advice = f"The agent {settings.agent} keeps it in a store of its own. If that is SQLite, give --store."
        elif similar := get_close_matches(name, known, n=1):
            advice = f"Did you mean {similar[0]!r}?"
        else:
            advice = "`agent-pipeline sessions list` shows the names."
        raise click.ClickException(f"There is no session {name!r} in {file.path}. {advice}")


def _shortened(text: str, length: int = 60) -> str:
    line = " ".join(text[:1000].split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def _lines(message: Message) -> Iterator[str]:
    yield f"## {message.role}"
    for part in message.parts:
        if isinstance(part, Text):
            yield part.text
        elif isinstance(part, Media):
            yield repr(part)
        elif isinstance(part, ToolCall | ToolResult):
            yield terminal.tool_line(part)
