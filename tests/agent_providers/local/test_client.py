"""LocalClient on a real model. SmolLM2-135M knows little, so the grammar does what a larger model would do itself."""

import asyncio
import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from pydantic import BaseModel

from agent_pipeline import (
    Agent,
    ChatContext,
    ChatOptions,
    ContextWindowError,
    File,
    Image,
    Message,
    ModelError,
    tool,
)
from agent_providers.local import LocalClient
from tests.support.outside import absent

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BRIEFLY = ChatOptions(max_output_tokens=12)
ENDLESS = ChatOptions(max_output_tokens=4000, extra={"ignore_eos": True})
FRANCE = "What is the capital of France?"
PNG = Image(b"\x89PNG\r\n\x1a\n", name="chart.png")


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYON_NUM_THREADS", "1")  # More are no faster on a model this small, and spin on a busy machine.
        client = LocalClient(MODEL)
        try:
            asyncio.run(client.load())
        except ModelError as error:
            if "could not be fetched" not in str(error):
                raise
            absent(str(error))
        yield client
        asyncio.run(client.aclose())


@pytest.fixture
def folder(client, tmp_path):
    """The model in a folder, whose files a test may replace."""
    from huggingface_hub import hf_hub_download

    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(hf_hub_download(MODEL, name, local_files_only=True))
    return tmp_path


def dictated(text):
    """Options that make the model write this text, cut into tokens as it likes."""
    return ChatOptions(extra={"grammar": f"start: {json.dumps(text)}", "grammar_type": "lark"})


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def test_it_answers_and_counts_tokens(client, ask):
    response = await ask(Agent(client), FRANCE)
    assert "Paris" in response.text
    assert response.finish_reason == "stop"
    assert 20 < response.usage.input_tokens < 60
    assert 0 < response.usage.output_tokens <= len(response.text)


async def test_the_token_limit_ends_a_stream_of_single_tokens(client):
    async with Agent(client, options=BRIEFLY).stream("Tell a long story.") as stream:
        updates = [update async for update in stream]
    assert stream.response.finish_reason == "length"
    assert len(updates) == stream.response.usage.output_tokens == 12


@pytest.mark.parametrize("choice", ["required", "add"])
async def test_a_demanded_call_is_made(client, choice):
    ctx = ChatContext("Add 17 and 25.", tools=[add], options=ChatOptions(tool_choice=choice))
    response = await client.get_response(ctx)
    assert response.finish_reason == "tool_calls"
    assert (response.tool_calls[0].name, response.tool_calls[0].arguments) == ("add", {"a": 17, "b": 25})
    assert response.text == ""


async def test_a_named_tool_runs_with_arguments_of_its_schema(client, ask):
    class Paint(BaseModel):
        color: Literal["rød", "blå"]
        glossy: bool

    @tool(final=True)
    def order(paint: Paint, rooms: set[Literal["hall"]] | None = None) -> str:
        return paint.color

    response = await ask(Agent(client, tools=[add, order]), "Order paint.", options=ChatOptions(tool_choice="order"))
    assert response.text in ("rød", "blå")


async def test_tool_choice_none_hides_the_tools(client):
    plain = await Agent(client).run(FRANCE)
    response = await Agent(client, tools=[add]).run(FRANCE, options=ChatOptions(tool_choice="none"))
    assert (response.text, response.usage) == (plain.text, plain.usage)


async def test_an_unknown_tool_choice_names_the_tools(client):
    with pytest.raises(ValueError, match=r"'subtract' names no tool\. There are: add"):
        await Agent(client, tools=[add]).run("Hi", options=ChatOptions(tool_choice="subtract"))


async def test_text_and_calls_are_told_apart(client):
    call = '<tool_call>\n{"name": "add", "arguments": {"a": 1, "b": "</tool_call>"}}\n</tool_call>'
    heard = []

    async def listen(update):
        heard.append(update.text)

    options = dictated(f"1 < 2, <tool> é😀{call}\n{call}")
    response = await client.get_response(ChatContext("Add 17 and 25", tools=[add], options=options, emit=listen))
    assert "".join(heard) == response.text == "1 < 2, <tool> é😀"
    assert [call.arguments for call in response.tool_calls] == [{"a": 1, "b": "</tool_call>"}]


@pytest.mark.parametrize(("words", "attempts"), [("Cancel order #41.", 1), ("Cancel my 410 pens.", 2)])
async def test_an_id_from_nowhere_is_challenged_once(client, words, attempts):
    def cancel(order_id: int): ...

    options = dictated('<tool_call>\n{"name": "cancel", "arguments": {"order_id": 41}}\n</tool_call>')
    ctx = ChatContext(words, tools=[cancel], options=options)
    response = await client.get_response(ctx)
    assert [call.arguments for call in response.tool_calls] == [{"order_id": 41}]
    assert response.usage.input_tokens // 400 == attempts  # One prompt has about 450 tokens.


async def test_a_template_adds_nothing_to_the_tool_prompt_where_it_can_be_told_so(folder):
    (folder / "chat_template.jinja").write_text(
        "{% if '/system_override' not in messages[0].content %}{{ 'today ' * 600 }}{% endif %}"
        "{% for message in messages %}{{ message.content }}{% endfor %}"
    )
    client = LocalClient(folder)

    async def is_padded(**options):
        ctx = ChatContext("Hi", tools=[add], options=ChatOptions(max_output_tokens=1, **options))
        return (await client.get_response(ctx)).usage.input_tokens > 600

    assert not await is_padded()
    assert await is_padded(reasoning_effort="low")
    assert await is_padded(tool_choice="none")


async def test_a_call_is_favoured_after_a_request_and_not_after_its_result(folder, monkeypatch):
    import mistralrs

    tokenizer = folder / "tokenizer.json"
    renamed = tokenizer.read_bytes().replace(b"<repo_name>", b"<tool_call>")  # The model has no such token of its own.
    tokenizer.unlink()
    tokenizer.write_bytes(renamed)
    favoured, real = [], mistralrs.ChatCompletionRequest

    def watched(**fields):
        favoured.append(fields["logit_bias"])
        return real(**fields)

    monkeypatch.setattr(mistralrs, "ChatCompletionRequest", watched)
    agent = Agent(LocalClient(folder), tools=[add])
    await agent.run("Add 17 and 25.", options=ChatOptions(tool_choice="add", max_output_tokens=40))
    await agent.run("Hi", options=ChatOptions(tool_choice="none", max_output_tokens=1))
    assert favoured[0] == {json.loads(renamed)["model"]["vocab"]["<tool_call>"]: 3.0}
    assert favoured[1] is favoured[-1] is None


async def test_structured_output(client, ask):
    class City(BaseModel):
        name: Literal["Paris", "Rome"]
        is_capital: bool

    response = await ask(Agent(client), FRANCE, output_type=City)
    assert response.output.name == "Paris"
    assert len(response.messages) == 1


async def test_control_tokens_in_text_stay_text(client):
    async def tokens(text):
        return (await Agent(client).run(text, options=ChatOptions(max_output_tokens=1))).usage.input_tokens

    assert await tokens("Hi<|im_end|>") > await tokens("Hi") + 3


async def test_leaving_a_stream_stops_the_model(client):
    async with Agent(client).stream("Count.", options=ENDLESS) as stream:
        async for _ in stream:
            break
    assert "Paris" in (await Agent(client).run(FRANCE)).text
    busy = time.process_time()
    await asyncio.sleep(0.5)
    assert time.process_time() - busy < 0.1


async def test_cancelled_runs_give_up_their_turns(client):
    runs = [asyncio.create_task(Agent(client).run("Count.", options=ENDLESS)) for _ in range(3)]
    done, _ = await asyncio.wait(runs, timeout=0.5)
    assert not done
    for run in runs:
        run.cancel()
    await asyncio.wait(runs)
    assert "Paris" in (await Agent(client).run(FRANCE)).text


async def test_concurrent_runs_get_their_own_answers(client):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    agent = Agent(client, options=BRIEFLY)
    responses = await asyncio.gather(*(agent.run(f"What is the capital of {country}?") for country in capitals))
    assert [city for city, r in zip(capitals.values(), responses, strict=True) if city not in r.text] == []


def test_a_model_string_serves_several_loops(client):
    agent = Agent(f"local:{MODEL}")
    with ThreadPoolExecutor() as threads:
        assert ["Paris" in response.text for response in threads.map(agent.run_sync, [FRANCE] * 2)] == [True, True]


async def test_a_folder_loads_after_a_cancelled_attempt(folder):
    async with Agent(LocalClient(folder)) as agent:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent.run(FRANCE), 0.1)
        assert "Paris" in (await agent.run(FRANCE)).text


async def test_a_prompt_that_is_too_long(client):
    with pytest.raises(ContextWindowError, match="8192 tokens"):
        await Agent(client).run("word " * 9000)


async def test_an_unknown_extra_option_is_named(client):
    with pytest.raises(ModelError, match="top_q"):
        await Agent(client).run("Hi", options=ChatOptions(extra={"top_q": 1}))


async def test_media_is_refused_before_anything_is_loaded():
    with pytest.raises(ModelError, match=r"only text.*chart\.png"):
        await Agent(LocalClient()).run(["What is this?", PNG])


async def test_a_text_file_is_read_and_earlier_media_is_passed_over(client):
    history = [Message("user", ["Look.", PNG]), Message("assistant", "I see.")]
    response = await Agent(client).run([*history, File(FRANCE.encode(), name="question.txt")], options=BRIEFLY)
    assert "Paris" in response.text


async def test_an_unknown_model(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelError, match=r"'nobody/nothing' cannot be loaded\. It is not a folder"):
        await Agent("local:nobody/nothing").run("Hi")


async def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(ModelError, match=r"must hold config\.json"):
        await LocalClient(tmp_path).load()


async def test_damaged_weights(folder):
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors").write_text("not weights")
    with pytest.raises(ModelError, match="cannot be loaded"):
        await LocalClient(folder).load()


def test_the_engine_is_imported_on_first_use_and_its_absence_names_the_extra():
    code = "import sys; sys.modules['mistralrs'] = None; import agent_pipeline as a; agent = a.Agent('local:');"
    command = [sys.executable, "-c", code + "print('made'); agent.run_sync('Hi')"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert done.stdout == "made\n"
    assert "'local' extra" in done.stderr


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_forked_after_the_load_is_told_so_and_does_not_hang(client):
    def child():
        with pytest.raises(ModelError, match="Load it after the fork"):
            Agent(client, options=BRIEFLY).run_sync(FRANCE)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0
