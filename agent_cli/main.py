"""The command, and the one line in which any failure ends."""

from __future__ import annotations

import logging
import sys
import warnings
from typing import Any

import click

from . import terminal
from .chat import chat
from .openapi import openapi
from .serve import serve


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["debug"]:
                raise
            raise click.ClickException(terminal.describe(error)) from error


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agent-pipeline-framework")
@click.option("--debug", is_flag=True, help="Show tracebacks.")
def program(debug: bool) -> None:
    """Talk to an API through its OpenAPI document, see what a model sees of it, or serve it."""
    if not debug:
        logging.basicConfig(handlers=[terminal.OneLineLog()])
        warnings.showwarning = lambda message, *_, **__: terminal.warn(str(message))
        logging.getLogger().setLevel(logging.WARNING)


for command in (chat, openapi, serve):
    program.add_command(command)


def main() -> None:
    """The entry point of `agent-pipeline`."""
    try:
        sys.exit(program(prog_name="agent-pipeline", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        terminal.error(error.format_message())
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
