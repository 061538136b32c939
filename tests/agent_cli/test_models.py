"""Choosing a model, and what it costs."""

import json

from agent_pipeline import Charge, Usage
from tests.support.model_server import USAGE, delta, events
from tests.support.outside import MODELS


def test_with_no_model_and_no_key_it_names_the_choices_and_downloads_nothing(cli, tmp_path):
    done = cli("chat", "hi", status=2, OPENAI_API_KEY="")
    hosted, own_server, in_process = done.stderr.splitlines()
    assert ("OPENAI_API_KEY" in hosted, "ollama:" in own_server, "6 GB" in in_process) == (True, True, True)
    assert (done.stdout, (tmp_path / "hub").exists()) == ("", False)


def test_a_key_alone_is_enough(cli, model):
    model.script("ok")
    assert f"Using openai:{MODELS['openai']}, since OPENAI_API_KEY is set" in cli("chat", "hi").stderr
    assert model.requests[0]["model"] == MODELS["openai"]


def test_a_local_model_that_is_wholly_downloaded_stays_the_default(cli, tmp_path):
    repository = tmp_path / "hub/hub/models--HuggingFaceTB--SmolLM3-3B"
    (snapshot := repository / "snapshots/abc").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    (snapshot / "model.safetensors.index.json").write_text('{"weight_map": {"layer": "1.safetensors"}}')
    assert json.loads(cli("models", "--json").stdout)["default"].startswith("openai:")
    (snapshot / "1.safetensors").touch()
    assert json.loads(cli("models", "--json").stdout)["default"] == "local:"


def test_models_tells_which_keys_are_set_and_shows_none(cli):
    done = cli("models", GOOGLE_API_KEY="hunter2", GROQ_API_KEY=" ", AGENT_PIPELINE_MODEL="ollama:small")
    rows = {name.partition(":")[0]: rest for name, *rest in (line.split("\t") for line in done.stdout.splitlines())}
    assert (rows["gemini"], rows["groq"]) == (["set", "GOOGLE_API_KEY"], ["not set", "GROQ_API_KEY"])
    assert "unknown" not in done.stdout, "A new vendor's variables belong in agent_cli/models.py."
    assert "hunter2" not in done.stdout + done.stderr
    assert "The default is ollama:small" in done.stderr


def test_usage_covers_the_whole_turn_also_across_an_approval(cli, model, lights):
    names = MODELS["openai-chat-completions"], MODELS["openai"]
    function = {"name": "home-change_light_state", "arguments": '{"id": 3, "isOn": false}'}
    answers = (
        delta("tool_calls", tool_calls=[{"index": 0, "id": "1", "function": function}]),
        delta("stop", content="No."),
    )
    for name, answer in zip(names, answers, strict=True):
        model.script(events(answer | {"model": name, "usage": USAGE}, "[DONE]"))
    done = cli("chat", "Off", "-m", "openai:test", "--openapi", f"home={lights.document_url}", "-u", "--json")
    cost = sum(Charge(name, Usage(10, 5), "openai").cost for name in names)
    assert done.stderr.splitlines()[-1] == f"Tokens: 20 in, 10 out. Cost: ${cost:.6f}."
    assert json.loads(done.stdout)["cost"] == float(cost) > 0
