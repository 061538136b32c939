"""Runs a sample or a page's examples as a user would, with the scripted server in OpenAI's place."""

import os
import subprocess
import sys

from tests.support.outside import ROOT


def run_python(*arguments, model=None, cwd=None, input="", **environment):
    """The standard output of a Python process that must succeed."""
    if model:
        environment = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-test-key"} | environment
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Unclosed" not in done.stderr, done.stderr
    return done.stdout


def run_sample(name, *arguments, **settings):
    return run_python(ROOT / "samples" / name, *arguments, **settings)
