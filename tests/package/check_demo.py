"""The real scripts/demo in a real clone of the last commit, with its install. Only scripts/check-package runs this."""

import os
import subprocess

import pytest

from tests.support.model_server import call
from tests.support.outside import ROOT


@pytest.mark.timeout(600)
def test_the_demo_works_in_a_fresh_clone(model, tmp_path):
    clone = tmp_path / "a clone"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)

    def demo(*arguments):
        environment = os.environ | {"OPENAI_BASE_URL": model.url}
        done = subprocess.run([clone / "scripts/demo", *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "--model" in demo("--help")
    model.script(call("lights-change_light_state", id=3, isOn=False), "Light 3 is off.")
    *_, result, answer = demo("Turn off light 3", "--model", "openai:test").splitlines()
    assert result.startswith('< 200 {"id": 3, "name": "Desk lamp", "isOn": false')
    assert answer == "Light 3 is off."
    assert not list(clone.glob(".venv/lib/*/site-packages/mistralrs*"))
