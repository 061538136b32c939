"""`agent-pipeline chat`."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import asdict
from typing import Any

import click

from agent_pipeline import AgentResponse

from . import terminal
from .assembly import DATA_FOLDER, Assembly, agent_flags
from .conversation import Conversation
from .documents import source_name

_LINES_REMEMBERED = 1000


@click.command()
@click.argument("prompt", required=False)
@agent_flags
@click.option("--session", metavar="NAME", help="Store the conversation under this name, and go on with it.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole response as JSON.")
@click.option("--trace", is_flag=True, help="Print each turn's spans, with times and tokens.")
def chat(prompt: str | None, assembly: Assembly, session: str | None, as_json: bool, trace: bool) -> None:
    """Talk to a model that can use your APIs.

    With a PROMPT (- reads it from standard input), only the answer goes to standard output. Without one, the chat is
    interactive: Ctrl-C stops a turn, and Ctrl-D leaves.
    """
    if prompt is not None and not (prompt := sys.stdin.read() if prompt == "-" else prompt).strip():
        raise click.UsageError("The prompt is empty.")
    if assembly.store and not session:
        raise click.UsageError("--store keeps a session. Name it with --session.")
    resources = AsyncExitStack()
    with asyncio.Runner() as runner:
        try:
            conversation = Conversation(
                runner,
                session or f"chat-{os.urandom(8).hex()}",
                approve_all=assembly.yes,
                shows_text=terminal.out.is_terminal and not as_json,
                shows_inner_calls=assembly.code,
                trace=trace,
            )
            agent = runner.run(assembly.build(resources, stored=bool(session)))

            def answer(text: str) -> None:
                _print(conversation.turn(agent, text), as_json, was_shown=conversation.shows_text)

            if prompt is not None:
                answer(prompt)
            elif sys.stdin.isatty():
                for line in _typed_lines():
                    with _carrying_on():
                        answer(line)
            else:
                for line in filter(str.strip, sys.stdin):
                    answer(line.strip())
        finally:
            runner.run(resources.aclose())


def _print(response: AgentResponse, as_json: bool, was_shown: bool) -> None:
    if as_json:
        terminal.write(terminal.as_json(_as_dict(response), indent=2))
    elif not was_shown:
        terminal.write(response.text)
    if sources := dict.fromkeys(map(source_name, response.sources)):
        terminal.note(f"Sources: {', '.join(sources)}")
    if response.finish_reason not in ("stop", "tool_calls"):
        terminal.warn(f"The answer ended early: {response.finish_reason}.")


def _as_dict(response: AgentResponse) -> dict[str, Any]:
    return {
        "text": response.text,
        "status": response.status,
        "finish_reason": response.finish_reason,
        "usage": asdict(response.usage),
        "messages": [message.to_dict() for message in response.messages],
        "sources": [asdict(hit) for hit in response.sources],
    }


@contextmanager
def _carrying_on() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, click.Abort):
        terminal.note("Stopped. The conversation goes on.")
    except Exception as error:
        if click.get_current_context().find_root().params["debug"]:
            raise
        terminal.error(terminal.describe(error))


def _typed_lines() -> Iterator[str]:
    terminal.note("Ctrl-C stops a turn, and Ctrl-D leaves.")
    with _line_editing():
        while True:
            try:
                terminal.aside.print()
                # readline draws its prompt on standard output, which may be meant for the answers alone.
                line = (input("> ") if sys.stdout.isatty() else click.prompt("", prompt_suffix="> ", err=True)).strip()
            except KeyboardInterrupt:
                continue
            except (EOFError, click.Abort):
                terminal.aside.print()
                return
            if line in ("exit", "quit", "/exit", "/quit"):
                return
            if line:
                yield line


@contextmanager
def _line_editing() -> Iterator[None]:
    try:
        import readline
    except ImportError:  # As on Windows, whose console edits lines itself.
        yield
        return
    path = DATA_FOLDER / "typed-lines"
    readline.set_history_length(_LINES_REMEMBERED)
    with suppress(OSError):
        readline.read_history_file(path)
    try:
        yield
    finally:
        with suppress(OSError):
            DATA_FOLDER.mkdir(mode=0o700, parents=True, exist_ok=True)
            readline.write_history_file(path)
