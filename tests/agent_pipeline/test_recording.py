import asyncio
import codecs

import pytest

from agent_pipeline import Agent, Image, LimitError, Limits, ToolCall
from agent_pipeline.testing import RecordedClient, ScriptedClient
from tests.support.model_server import call


def look_up(city: str) -> str:
    """Look up the weather."""
    return f"Sunny in {city}, says the service with the key sk-made-up-key-123 and the code 4417-blue."


@pytest.fixture
def path(tmp_path, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-key-123")
    return tmp_path / "new" / "answers.json"


def agent(path, **settings):
    return Agent(RecordedClient(path, "openai:test", secrets=["4417-blue"]), tools=[look_up], **settings)


async def test_it_records_once_and_replays_with_no_secret_in_the_file(path, model, ask):
    model.script(call("look_up", city="Tromsø"), "Sunny.")
    input = ["Weather?", Image(b"picture", "image/png")]
    first, second = await agent(path).run(input), await ask(agent(path), input)
    assert (second.messages[1:], second.usage, len(model.requests)) == (first.messages[1:], first.usage, 2)
    assert second.usage_by_model == first.usage_by_model
    assert not any(secret in path.read_text() for secret in ("made-up-key", "4417", model.url))


async def test_a_replay_needs_no_key_and_takes_requests_in_any_order(path, model, monkeypatch):
    model.script("one", "two", "three")
    recording = agent(path)
    for text in "aba":
        await recording.run(text)
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    responses = await asyncio.gather(*map(agent(path).run, "baaa"))
    assert [response.text for response in responses] == ["two", "one", "three", "three"]


async def test_a_changed_request_shows_the_difference_and_can_be_recorded_again(path, model, monkeypatch):
    model.script("old", "new")
    await agent(path, instructions="Be kind.\nBe brief.").run("Hi")
    with pytest.raises(AssertionError, match=r'-    "Be brief."\n\+    "Be thorough."'):
        await agent(path, instructions="Be kind.\nBe thorough.").run("Hi")
    monkeypatch.setenv("AGENT_PIPELINE_RECORD", "1")
    assert (await agent(path, instructions="Be thorough.").run("Hi")).text == "new"
    assert "old" not in path.read_text()


@pytest.mark.parametrize("text", ["<<<<<<< HEAD", "[]", ""])
def test_a_file_that_is_no_recording_is_named(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=r"a\.json is not"):
        RecordedClient(tmp_path / "a.json", "openai:test")


async def test_a_scripted_models_usage_grows_with_every_kind_of_text():
    def fetch(query: str) -> str:
        return "x" * 5000

    client = ScriptedClient(ToolCall("1", "fetch", {"query": "y" * 1000}), repeat=True)
    with pytest.raises(LimitError, match="tokens") as caught:
        await Agent(client, tools=[fetch], limits=Limits(tokens=1500)).run("長" * 500)
    assert (len(client.requests), round(caught.value.response.usage.input_tokens, -2)) == (2, 1400)
