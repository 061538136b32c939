import os
import shutil
import subprocess
import sys

import pytest

from tests.support.model_server import Say, call, failure
from tests.support.outside import ROOT


@pytest.fixture
def demo(model, tmp_path):
    """Runs scripts/demo in a copy of the project, whose scripts/install only says what it was asked for."""
    root = tmp_path / "a checkout"
    shutil.copytree(ROOT / "samples", root / "samples")
    stand_ins = {"scripts/install": 'echo "[$1]" >&2', ".venv/bin/python": f'exec "{sys.executable}" "$@"'}
    for name, line in stand_ins.items():
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(f"#!/bin/sh\n{line}\n")
        (root / name).chmod(0o755)
    script = shutil.copy(ROOT / "scripts/demo", root / "scripts")
    environment = os.environ | {"OPENAI_BASE_URL": model.url, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    return lambda *arguments: subprocess.run([script, *arguments], env=environment, capture_output=True, text=True)


def test_it_prints_each_http_call_its_result_and_the_answer(demo, model):
    model.script(call("lights-change_light_state", id=3, isOn=False), "Light 3 is off.")
    done = demo("--model", "openai:test")
    assert (done.returncode, done.stderr) == (0, "[]\n")
    document, _, *_, request, result, answer = done.stdout.splitlines()
    assert document.startswith("> GET http://127.0.0.1:")
    assert request.replace(" ", "").endswith('/Light/3{"isOn":false}')
    assert result.startswith('< 200 {"id": 3, "name": "Desk lamp", "isOn": false')
    assert answer == "Light 3 is off."
    assert model.requests[0]["messages"][-1]["content"] == "Turn off light 3"
    assert model.requests[0]["stream"]


def test_it_takes_a_request_and_shows_a_refused_call(demo, model):
    model.script(Say("Let me try.", [("lights-change_light_state", {"id": 9, "isOn": True})]), "There is none.")
    done = demo("Turn on light 9", "--model=openai:test")
    assert (done.returncode, done.stderr) == (0, "[]\n")
    assert "Let me try.\n> POST" in done.stdout
    assert "\n< 404 " in done.stdout
    assert model.requests[0]["messages"][-1]["content"] == "Turn on light 9"


@pytest.mark.parametrize("arguments", [(), ("--model", "local:a/b"), ("--model=local:a/b",), ("Set --model to 3",)])
def test_a_local_model_brings_its_extra(demo, arguments):
    done = demo(*arguments)
    assert done.stderr.startswith("[local]\nError: The model ")


@pytest.mark.parametrize(("name", "words"), [("openai:test", "Wrong key"), ("gpt-4o", "known prefix")])
def test_a_failure_is_one_line(demo, model, name, words):
    model.script(failure(401, "Wrong key"))
    done = demo("--model", name)
    _, line = done.stderr.splitlines()
    assert done.returncode == 1
    assert words in line
