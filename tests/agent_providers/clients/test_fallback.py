import pytest

from agent_pipeline import (
    Agent,
    Audio,
    ChatClient,
    FallbackClient,
    IncompleteResponseError,
    ModelError,
    RateLimitError,
    ToolCall,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.model_server import events, failure
from tests.support.vendor_answers import Answer


@pytest.fixture
def lamp():
    def switch() -> str:
        switch.times += 1
        return "on"

    switch.times = 0
    return switch


async def test_each_model_call_begins_with_the_first_client(serve, ask, lamp):
    first = serve("anthropic").script(Answer(calls=[("a", "switch", {})], thought="Hmm."), failure(529), "Again.")
    second = serve("gemini").script("It is on.")
    agent = Agent(FallbackClient([first.client(max_retries=0), second.client()]), tools=[lamp])
    assert (await ask(agent, "hi", session="s")).text == "It is on."
    assert (await ask(agent, "hi", session="s")).text == "Again."
    assert lamp.times == 1


@pytest.mark.parametrize(("sent", "moves_on"), [(2, True), (3, False)])
async def test_it_moves_on_only_before_any_output_has_left(serve, sent, moves_on):
    first, second = serve("anthropic"), ScriptedClient("Fine.")
    first.script(events(*first.api.render(Answer("Hello"))[1][:sent]))

    async def listen():
        async with Agent(FallbackClient([first.client(), second])).stream("hi") as stream:
            return "".join([update.text async for update in stream])

    if moves_on:
        assert await listen() == "Fine."
    else:
        with pytest.raises(IncompleteResponseError):
            await listen()
        assert second.requests == []


async def test_it_moves_on_to_a_vendor_that_takes_the_input(serve):
    clients = [serve("anthropic").client(), serve("gemini").script("A bell.").client()]
    assert (await Agent(FallbackClient(clients)).run(Audio(b"wav", "audio/wav"))).text == "A bell."


async def test_the_last_error_tells_of_all():
    client = FallbackClient([ScriptedClient(ModelError("Down.")), ScriptedClient(RateLimitError("Busy.", status=429))])
    with pytest.raises(RateLimitError, match=r"Busy\.\nBefore that, scripted: Down") as caught:
        await Agent(client).run("hi")
    assert caught.value.status == 429


async def test_a_bug_is_not_hidden():
    with pytest.raises(KeyError):
        await Agent(FallbackClient([ScriptedClient(KeyError()), ScriptedClient("Fine.")])).run("hi")


async def test_tools_that_an_inner_loop_has_run_do_not_run_again(lamp):
    clients = [ChatClient(ScriptedClient(ToolCall("a", "switch", {}), ModelError("Down."))) for _ in range(2)]
    with pytest.raises(ModelError, match="Down"):
        await Agent(FallbackClient(clients), wrap_client=False, tools=[lamp]).run("hi")
    assert lamp.times == 1


async def test_closing_closes_every_client():
    closed = []

    class Closable(ScriptedClient):
        async def aclose(self):
            closed.append(self)

    async with FallbackClient([Closable(), Closable()]) as client:
        pass
    assert set(closed) == set(client.clients)


@pytest.mark.parametrize("clients", [[], "openai:gpt-4o"])
def test_it_takes_a_list(clients):
    with pytest.raises(ValueError, match="list"):
        FallbackClient(clients)
