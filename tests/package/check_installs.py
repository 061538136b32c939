"""Each way to install does the main job outside the checkout. Only scripts/check-package runs this."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from samples.lights import LightService
from tests.support.model_server import call
from tests.support.outside import ROOT
from tests.support.tutorial import follow_tutorial

PYTHONS = os.environ.get("PYTHONS", sys.executable).split()
TURN_OFF = call("lights-change_light_state", id=3, isOn=False)
pytestmark = pytest.mark.timeout(600)


def run(*command, **settings):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def uv(*arguments):
    run(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", ROOT, "--out-dir", folder)
    return {
        "wheel": next(folder.glob("*.whl")),
        "archive": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


def use_code_mode(programs, wheel, model):
    chat = [programs / "agent-pipeline", "chat", "Multiply.", "--model=openai:test", "--code"]
    environment = os.environ | {"OPENAI_BASE_URL": model.url}
    assert "'code' extra" in subprocess.run(chat, env=environment, capture_output=True, text=True, input="").stderr
    uv("pip", "install", "--python", programs / "python", f"{wheel}[code]")
    model.script(call("run_python", code="6 * 7"), "Done.")
    run(*chat, env=environment, input="")
    assert model.tool_results() == ["42"]


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize(
    ("source", "versions"), [("wheel", "highest"), ("archive", "highest"), ("git", "highest"), ("wheel", "lowest")]
)
def test_an_install_does_the_main_job(sources, model, tmp_path, monkeypatch, python, source, versions):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    programs = tmp_path / "env/bin"
    uv("venv", "--python", python, "env")
    floors = (
        ["--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml"] if versions == "lowest" else []
    )
    uv("pip", "install", "--python", programs / "python", sources[source], *floors)
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    megabytes = sum(file.stat().st_size for file in packages.rglob("*") if file.suffix != ".pyc") / 1e6
    print(f"{megabytes:.1f} MB")
    assert megabytes < 45
    assert not {"openai", "anthropic", "google", "azure", "botocore"} & {path.name for path in packages.iterdir()}

    shutil.copy(Path(__file__).with_name("user_program.py"), tmp_path)
    with LightService() as lights:
        model.script(TURN_OFF, '{"light": 3}', "[1]", call("whoami"), "Alice")
        done = run(programs / "python", "user_program.py", model.url, lights.document_url)
        assert (done.stdout, done.stderr, lights.lights[3]["isOn"]) == ("light=3 desk\n[1]\nAlice\n", "", False)
    with LightService() as lights:
        model.script(TURN_OFF, "It is off.")
        chat = [
            "chat",
            "Turn off light 3",
            "--model=openai:test",
            f"--openapi=lights={lights.document_url}",
            "-y",
            "--trace",
        ]
        done = run(programs / "agent-pipeline", *chat, env=os.environ | {"OPENAI_BASE_URL": model.url})
        assert (done.stdout, lights.lights[3]["isOn"]) == ("It is off.\n", False)
    if (source, versions) == ("wheel", "highest"):
        asyncio.run(follow_tutorial(programs, tmp_path, model))
        run(sys.executable, "-m", "mypy", "--strict", "--python-executable", programs / "python", "user_program.py")
        local = [programs / "agent-pipeline", "chat", "hi", "-m", "local:"]
        refusal = subprocess.run(local, capture_output=True, text=True, input="").stderr
        assert "'local' extra" in refusal
        assert len(refusal.splitlines()) == 1
        use_code_mode(programs, sources[source], model)


def test_the_wheel_serves_the_chat_page_with_the_web_extra_alone(sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env/bin/python", f"{sources['wheel']}[web]")
    command = ["env/bin/agent-pipeline", "serve", "web", "--model=ollama:test", "--port=0", "--store=chat.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert "function showMarkdown" in httpx.get(server.stdout.readline().strip(), timeout=30).text
        finally:
            server.kill()
