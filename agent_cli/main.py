"""The command, and the one line in which any failure ends.

This file imports only click, so that `--help` is quick. The rest is imported when a subcommand needs it.
"""

from __future__ import annotations

import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

_SUMMARIES = {
    "chat": "Talk to a model, which can use your APIs and files.",
    "sessions": "List, show and delete saved conversations.",
    "models": "List the vendors of models, and which of their keys are set.",
    "openapi": "See an OpenAPI document as the model will, and try it.",
    "serve": "Serve an agent, or the operations of an API.",
    "completion": "Print the script that makes the Tab key complete this command.",
}


class _Subcommands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        """Each subcommand is in the module of its name."""
        if name not in self.data:
            raise KeyError(name)
        return getattr(import_module(f".{name}", __package__), name)


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["debug"]:
                raise
            from . import terminal

            raise click.ClickException(terminal.describe(error)) from error


@click.group(
    cls=_Program,
    commands=_Subcommands(_SUMMARIES),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="agent-pipeline-framework")
@click.option("--debug", is_flag=True, help="Show tracebacks.")
def program(debug: bool) -> None:
    """Chat with a model, give it your APIs as tools, or serve an agent.

    \b
    agent-pipeline chat --model openai:gpt-6.2-sol "Name three rivers"
    cat build.log | agent-pipeline chat "Why did this fail?"
    agent-pipeline chat --openapi shop.yaml
    """
    if not debug:
        from . import terminal

        terminal.show_warnings_in_one_line()


def main() -> None:
    """The entry point of `agent-pipeline`."""
    if sys.stdin is None:  # The caller has closed it, as with `<&-`.
        sys.stdin = open(os.devnull)  # noqa: SIM115
    try:
        sys.exit(program(prog_name="agent-pipeline", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        from . import terminal

        terminal.error(error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
