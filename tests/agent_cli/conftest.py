import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from samples.lights import LightService

COMMAND = shutil.which("agent-pipeline", path=Path(sys.executable).parent)


@pytest.fixture
def lights():
    with LightService() as service:
        yield service


@pytest.fixture
def environment(model, tmp_path):
    """With no key, model or downloaded weights of whoever runs the tests."""
    own = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-test-key", "XDG_CONFIG_HOME": str(tmp_path / "config")}
    own |= {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    theirs = re.compile(r"AGENT_PIPELINE_|HF_|AWS_|GOOGLE_|.*_(API_KEY|TOKEN)$")
    return {name: value for name, value in os.environ.items() if not theirs.match(name)} | own


@pytest.fixture
def command():
    """The command's path. Ctrl-C reaches it also where a shell runs the tests in the background, ignoring SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield COMMAND
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def cli(environment, tmp_path):
    """Runs the installed command with no terminal, and checks its exit status."""

    def run(*arguments, status=0, input="", **variables):
        settings = {"env": environment | variables, "cwd": tmp_path, "capture_output": True, "text": True}
        done = subprocess.run([COMMAND, *map(str, arguments)], input=input, **settings)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
