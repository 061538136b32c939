"""Help, and completion in a shell."""

import os
import re
import subprocess

from agent_cli.main import program


def test_help_lists_each_command_and_imports_none_of_them(cli):
    done = cli("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert {name for name in imported if name.startswith(("agent_", "rich", "asyncio"))} == {
        "agent_cli",
        "agent_cli.main",
    }
    listed = re.findall(r"^  (\w+)", done.stdout.partition("Commands:")[2], re.MULTILINE)
    assert listed == [command.name for command in program.commands.values()]


def test_bash_completes_commands_flags_models_and_sessions(cli, command, environment, model):
    model.script("ok")
    cli("chat", "hi", "-m", "openai:test", "--session", "holiday")
    script = """
        eval "$(agent-pipeline completion bash)"
        tab() {
            COMP_WORDS=(agent-pipeline "$@") COMP_CWORD=$# COMPREPLY=()
            _agent_pipeline_completion agent-pipeline
            echo "${COMPREPLY[@]}"
        }
        tab ses; tab chat --cont; tab chat -m oll; tab sessions show hol
    """
    path = {"PATH": os.path.dirname(command) + os.pathsep + environment["PATH"]}
    done = subprocess.run(["bash", "-c", script], env=environment | path, capture_output=True, text=True)
    assert done.stdout.split() == ["sessions", "--continue", "ollama:", "holiday"], done.stderr
