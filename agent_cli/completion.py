"""`agent-pipeline completion`."""

from __future__ import annotations

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that makes the Tab key complete this command.

    \b
    bash, in ~/.bashrc:  eval "$(agent-pipeline completion bash)"
    zsh, in ~/.zshrc:    eval "$(agent-pipeline completion zsh)"
    fish, once:          agent-pipeline completion fish > ~/.config/fish/completions/agent-pipeline.fish
    """
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "agent-pipeline", "_AGENT_PIPELINE_COMPLETE").source())
