"""What a team and a workflow have because they are agents."""

import json
from decimal import Decimal

import pytest

from agent_pipeline import (
    Agent,
    Answer,
    ChatOptions,
    LimitError,
    Limits,
    Prices,
    Team,
    ToolCall,
    Workflow,
    buffered,
    text_filter,
)
from agent_pipeline.testing import ScriptedClient
from tests.agent_pipeline.test_telemetry import AGENT, IN_MEMORY
from tests.support.model_server import call
from tests.support.programs import run_python

DESK = """
from agent_pipeline import Agent, Team, Workflow

def stamp(text: str) -> str:
    return text.upper()

team = Team([Agent("openai:first", name="front"), Agent("openai:second", name="back")], name="desk")

async def serve(flow, text):
    return await flow.call(stamp, text=(await flow.run(team, text)).text)

agent = workflow = Workflow(serve)
"""


@pytest.fixture(params=["team", "workflow"])
def build(request):
    """Two agents in a row, of which the first has the dearer model."""

    def build(**settings):
        reply = ToolCall("", "transfer_to_back", {}) if request.param == "team" else "Over."
        front = Agent(ScriptedClient(reply, prices=Prices(input=10**6, output=0)), name="front")
        back = Agent(ScriptedClient("The code is 1234.", prices=Prices(input=0, output=1)), name="back")

        async def both(flow, text):
            return await flow.run(back, (await flow.run(front, text)).text)

        return Team([front, back], **settings) if request.param == "team" else Workflow(both, **settings)

    return build


async def test_the_cost_is_that_of_all_agents_within(build, ask):
    assert (await ask(build(), "Hi")).cost == Decimal("1.000004")


async def test_a_limit_on_cost_stops_the_second_agent(build, ask):
    with pytest.raises(LimitError, match="dollars") as raised:
        await ask(build(limits=Limits(cost=0.5)), "Hi")
    assert raised.value.response.cost == 1


@buffered
async def hide_code(ctx, call_next):
    response = await call_next(ctx)
    return response.with_text(response.text.replace("1234", "#"))


@pytest.mark.parametrize("guard", [hide_code, text_filter(r"\d+", "#", max_length=8)], ids=["buffered", "filter"])
async def test_no_text_gets_around_their_middleware(build, guard):
    async with build(middleware=[guard]).stream("Hi", nested=True) as stream:
        text = "".join([update.text async for update in stream])
    assert stream.response.text == "The code is #."
    assert text.endswith("The code is #.")
    assert "1234" not in text


async def test_options_and_what_middleware_adds_reach_the_agents_within():
    async def in_dutch(ctx, call_next):
        return await call_next(ctx.add(instructions="In Dutch.", messages="Ada is vegan."))

    async def dinner(flow, text):
        return await flow.run(Team([cook]), text)

    cook = Agent(ScriptedClient("Soep."), name="cook", instructions="Cook.")
    await Workflow(dinner, middleware=[in_dutch]).run("Dinner?", options=ChatOptions(temperature=0.3))
    [request] = cook.client.requests
    assert (request.instructions, request.options.temperature) == ("Cook.\n\nIn Dutch.", 0.3)
    assert [message.text for message in request.messages] == ["Ada is vegan.", "Dinner?"]


async def test_a_workflow_is_a_member_whose_steps_cannot_hand_over():
    async def form(flow, text):
        return await flow.run(clerk, await flow.ask("Name?"))

    clerk = Agent(ScriptedClient("Noted."), name="clerk")
    team = Team([Agent(ScriptedClient(ToolCall("", "transfer_to_form", {})), name="front"), Workflow(form)])
    [question] = (await team.run("Hi", session="s")).pending
    response = await team.resume("s", {question.id: Answer("Ada")})
    assert (response.author, response.text, clerk.client.requests[0].tools) == ("form", "Noted.", ())


async def test_as_a_tool_they_count_towards_the_caller(build):
    model = ScriptedClient(ToolCall("1", "desk", {"input": "Hi"}), "Done.", prices=Prices(input=0, output=0))
    response = await Agent(model, tools=[build(name="desk").as_tool()]).run("Go")
    assert response.messages[1].tool_results[0].text == "The code is 1234."
    assert response.cost == Decimal("1.000004")


@pytest.mark.parametrize("way", ["whole", "streamed"])
def test_their_spans_nest(model, way):
    model.script(call("transfer_to_back"), "Done.")
    spans = json.loads(run_python("-c", AGENT + DESK + IN_MEMORY, way, model=model))["spans"]
    assert {span["name"]: span["parent"] for span in spans} == {
        "request": None,
        "invoke_agent serve": "request",
        "invoke_agent desk": "invoke_agent serve",
        "invoke_agent front": "invoke_agent desk",
        "chat first": "invoke_agent front",
        "execute_tool transfer_to_back": "invoke_agent front",
        "invoke_agent back": "invoke_agent desk",
        "chat second": "invoke_agent back",
        "execute_tool stamp": "invoke_agent serve",
    }


@pytest.mark.parametrize(("name", "answer"), [("team", "Done."), ("workflow", "DONE.")])
def test_the_command_chats_with_them(model, tmp_path, name, answer):
    (tmp_path / "desk.py").write_text(DESK)
    model.script(call("transfer_to_back"), "Done.")
    arguments = "-m", "agent_cli", "chat", "Hi", "--agent", f"desk:{name}"
    assert run_python(*arguments, model=model, cwd=tmp_path, XDG_CONFIG_HOME=str(tmp_path)).strip() == answer
