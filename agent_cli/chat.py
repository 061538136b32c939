"""`agent-pipeline chat`."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

import click

from agent_pipeline import AgentResponse, Media

from . import standard_input, terminal
from .assembly import Assembly, agent_flags
from .attachments import attachment, text_or_media
from .conversation import Conversation
from .interactive import TakeTurn, talk
from .model_options import TakesOptions, chat_options, option_values
from .report import print_response, usage_line
from .saved_chat import SavedChat
from .sessions import complete_session


@click.command(cls=TakesOptions)
@click.argument("prompt", required=False)
@click.option("--continue", "-c", "continues", is_flag=True, help="Go on with the last conversation, and its model.")
@click.option(
    "--attach",
    "-a",
    metavar="FILE|URL",
    type=click.Path(readable=False),
    multiple=True,
    help="Send an image, a recording, a PDF or a text file. - is standard input. May be repeated.",
)
@click.option(
    "--option",
    "-o",
    metavar="NAME VALUE",
    nargs=2,
    multiple=True,
    help="An option for the model, such as temperature 0.2. May be repeated.",
)
@agent_flags
@click.option(
    "--session",
    metavar="NAME",
    shell_complete=complete_session,
    help="Begin or go on with the conversation of this name.",
)
@click.option("--no-save", is_flag=True, help="Keep this conversation off the disk.")
@click.option("--usage", "-u", is_flag=True, help="Print the tokens and the cost after each turn.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole response as JSON.")
@click.option("--trace", is_flag=True, help="Print each turn's spans, with times and tokens.")
def chat(
    prompt: str | None,
    continues: bool,
    attach: Sequence[str],
    option: Sequence[tuple[str, str]],
    assembly: Assembly,
    session: str | None,
    no_save: bool,
    usage: bool,
    as_json: bool,
    trace: bool,
) -> None:
    """Talk to a model, which can use your APIs and files.

    With a PROMPT, the model gets it and any piped text, and only the answer goes to standard output. The PROMPT - is
    all of standard input. Without one, the chat is interactive: Ctrl-C stops a turn, and Ctrl-D leaves.
    """
    if "-" in attach and (prompt in (None, "-") or attach.count("-") > 1):
        raise click.UsageError("Standard input can be read only once. Give `-a -` once, and a prompt in words.")
    if no_save and (continues or session or assembly.store):
        raise click.UsageError("--no-save cannot go with --continue, --session or --store, which use a saved chat.")
    if prompt is not None and not prompt.strip():
        raise click.UsageError("The prompt is empty.")
    resources = AsyncExitStack()
    with asyncio.Runner() as runner:
        try:
            saved = SavedChat(assembly.store, session, continues=continues, is_wanted=not no_save)
            settings = runner.run(saved.open(resources, assembly, option_values(option)))
            files = [attachment(source) for source in attach]
            if prompt is not None and "-" not in attach:
                prompt, files = _with_piped(prompt, files)
            assembly = replace(assembly, model=settings.model, instructions=settings.instructions)
            agent = runner.run(saved.build_agent(resources, assembly))
            conversation = Conversation(
                runner,
                saved.session,
                options=chat_options(settings.options) if settings.options else None,
                approve_all=assembly.yes,
                shows_text=terminal.out.is_terminal and not as_json,
                shows_inner_calls=assembly.code,
                trace=trace,
            )

            def take_turn(text: str, files: Sequence[Media]) -> AgentResponse:
                try:
                    response = conversation.turn(agent, [*files, text] if files else text)
                except BaseException:
                    runner.run(saved.remember(settings, was_answered=False))
                    raise
                runner.run(saved.remember(settings, was_answered=True))
                name = saved.session if saved.is_on else None
                print_response(response, name, as_json=as_json, was_shown=conversation.shows_text)
                if usage:
                    terminal.note(usage_line([response]))
                return response

            if prompt is not None:
                take_turn(prompt, files)
            elif standard_input.is_piped():
                _answer_each_line(take_turn, files)
            else:
                place = f"in the session {saved.session}" if saved.is_on else "without saving"
                title = f"{settings.agent or settings.model}, {place}"
                talk(take_turn, files, title=title, remembers_typing=not no_save)
        finally:
            runner.run(resources.aclose())


def _with_piped(prompt: str, files: list[Media]) -> tuple[str, list[Media]]:
    """The piped text goes before the prompt, so that a long text does not make the model forget the question."""
    if prompt == "-":
        prompt, data = "", standard_input.read_to_end()
    else:
        data = standard_input.read_what_comes() if standard_input.is_piped() else b""
    piped = text_or_media(data, "stdin")
    if isinstance(piped, Media):
        files = [piped, *files]
        piped = ""
    if not prompt and not piped.strip():
        raise click.UsageError("The prompt is empty: standard input holds no text.")
    if prompt and piped.strip():
        return piped.rstrip("\r\n") + f"\n\n{prompt}", files
    return prompt or piped, files


def _answer_each_line(take_turn: TakeTurn, files: Sequence[Media]) -> None:
    for number, line in enumerate(filter(str.strip, sys.stdin)):
        if number == 1:
            terminal.note("Each piped line is a turn. To send them as one text, give a prompt, or - for none.")
        take_turn(line.strip(), () if number else files)
