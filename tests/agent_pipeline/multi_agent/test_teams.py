"""Teams, with fault 22."""

import asyncio
from contextlib import suppress

import pytest
from pydantic import BaseModel

from agent_pipeline import (
    Agent,
    AgentResponse,
    ChatOptions,
    Compaction,
    LimitError,
    Limits,
    Message,
    ModelError,
    Prices,
    SessionError,
    SQLiteHistoryProvider,
    Team,
    ToolCall,
    ToolContext,
    ToolError,
    live,
    tool,
)
from agent_pipeline.testing import ScriptedClient


def to(name, id="", **arguments):
    return ToolCall(id, f"transfer_to_{name}", arguments)


def member(name, *replies, repeat=False, **settings):
    return Agent(ScriptedClient(*replies, repeat=repeat, prices=Prices(input=1, output=1)), name=name, **settings)


def offered(agent):
    return [tool.name for tool in agent.client.requests[0].tools]


@tool(requires_approval=True)
def refund(euros: int) -> str:
    return f"Refunded {euros}."


async def test_the_next_member_goes_on_in_the_same_run_with_its_own_settings(ask):
    seen = []

    @live
    async def watch(ctx, call_next):
        seen.append(ctx.messages[0].text)
        return await call_next(ctx)

    triage = member("triage", ["One moment. ", to("billing", reason="money")], instructions="Sort.")
    billing = member("billing", "Sorry.", "Bye.", instructions="Bill.", description="Pays back.", middleware=[watch])
    team = Team([triage, billing, member("tech support")])
    response = await ask(team, "Charged twice", session="s", user="ada")
    assert (response.text, response.author) == ("Sorry.", "billing")
    assert [message.role for message in response.messages] == ["assistant", "tool", "assistant"]
    assert offered(triage) == ["transfer_to_billing", "transfer_to_tech_support"]
    assert "Pays back." in triage.client.requests[0].tools[0].description
    request = billing.client.requests[0]
    assert (request.instructions, request.user, request.session) == ("Bill.", "ada", "s")
    assert [message.text for message in request.input] == seen == ["Charged twice"]
    assert [message.role for message in request.messages] == ["user", "assistant", "tool"]
    assert response.usage.output_tokens == 7
    assert response.cost > 0

    assert (await ask(team, "Thanks", session="s", user="ada")).author == "billing"
    assert len(await team.history.get_messages("s")) == 6
    with pytest.raises(SessionError, match="another user"):
        await team.run("Hi", session="s", user="bob")


async def test_routes_narrow_only_the_members_that_they_name():
    a, b = member("a", to("c"), to("b")), member("b", "Done.")
    response = await Team([a, b, member("c")], routes={"a": ["b"]}).run("Hi")
    assert (response.author, offered(a), offered(b)) == ("b", ["transfer_to_b"], ["transfer_to_a", "transfer_to_c"])


async def test_of_two_transfers_the_first_wins_however_slow_it_is(ask):
    async def slow_first(ctx, call_next):
        await asyncio.sleep(0.01 if ctx.call.id == "1" else 0)
        return await call_next(ctx)

    a = member("a", [to("c", "1"), to("b", "2")], function_middleware=[slow_first])
    response = await ask(Team([a, member("b"), member("c", "Here.")]), "Hi")
    assert response.author == "c"
    assert [message.tool_results[0].is_error for message in response.messages[1:3]] == [False, True]


async def test_a_transfer_that_middleware_refuses_does_not_happen():
    async def guard(ctx, call_next):
        raise ToolError("Not allowed.")

    a = member("a", to("b"), "I stay.", function_middleware=[guard])
    assert (await Team([a, member("b")]).run("Hi")).author == "a"


async def test_members_share_the_state():
    def note(context: ToolContext) -> None:
        context.state.update("notes", lambda count: count + 1, default=0)

    a = member("a", [to("b"), ToolCall("", "note", {})], tools=[note])
    team = Team([a, member("b", ToolCall("", "note", {}), "Done.", tools=[note])])
    await team.run("Hi", session="s")
    assert await team.get_state("s") == {"notes": 2}


def waiting_team(*replies_of_b):
    a = member("a", [to("b"), ToolCall("r", "refund", {"euros": 5})], tools=[refund])
    return Team([a, member("b", *replies_of_b)])


async def test_a_hand_off_waits_for_the_other_calls_of_its_turn():
    team = waiting_team("Done.")
    response = await team.run("Hi", session="s")
    assert (response.status, response.author, [call.id for call in await team.pending("s")]) == (
        "needs_approval",
        "a",
        ["r"],
    )
    response = await team.resume("s", {"r": True})
    assert (response.text, response.author) == ("Done.", "b")
    assert [result.text for message in response.messages for result in message.tool_results] == ["Refunded 5."]


async def test_a_new_input_completes_the_turn_of_a_hand_off():
    team = waiting_team("Fine.")
    await team.run("Hi", session="s")
    assert (await team.run("No refund", session="s")).author == "b"


async def test_a_new_input_that_was_never_saved_leaves_the_call_to_its_member():
    team = waiting_team(ModelError("Down"), "Done.")
    await team.run("Hi", session="s")
    with pytest.raises(ModelError):
        await team.run("No refund", session="s")
    assert (await team.resume("s", {"r": True})).messages[0].tool_results[0].text == "Refunded 5."


async def test_the_last_member_gives_the_structured_output(ask):
    class Ticket(BaseModel):
        number: int

    team = Team([member("a", to("b")).with_middleware(), member("b", "no", '{"number": 7}')])
    assert (await ask(team, "Hi", output_type=Ticket)).output == Ticket(number=7)


async def test_an_error_carries_the_work_of_all_members_and_resume_goes_on():
    team = Team([member("a", to("b")), member("b", ModelError("Down"), "Up.")])
    with pytest.raises(ModelError) as failure:
        await team.run("Hi", session="s")
    assert [message.role for message in failure.value.response.messages] == ["assistant", "tool"]
    assert (await team.resume("s")).text == "Up."


async def test_a_members_middleware_may_answer_in_its_place(ask):
    @live
    async def closed(ctx, call_next):
        return AgentResponse([Message("assistant", "Closed today.")])

    response = await ask(Team([member("a", to("b")), member("b", middleware=[closed])]), "Hi")
    assert (response.text, response.author) == ("Closed today.", "b")


async def test_teams_nest_and_hand_over_in_both_directions(ask):
    inner = Team([member("x", to("y")), member("y", "Y here.", to("a"), "Y again.")], name="back office")
    team = Team([member("a", to("back_office"), "A here.", to("back_office")), inner])
    assert [(await ask(team, "Hi", session="s")).author for _ in range(3)] == ["y", "a", "y"]


async def test_a_team_is_a_tool_whose_calls_wait_for_approval():
    boss = member("boss", ToolCall("t", "team", {"input": "Go"}), "Over.", tools=[waiting_team("Done.").as_tool()])
    [call] = (await boss.run("Hi", session="s")).pending
    assert (await boss.resume("s", {call.id: True})).messages[0].tool_results[0].text == "Done."


async def test_22_the_same_member_goes_on_after_a_restart_and_compaction(ask, tmp_path):
    def start():
        compaction = Compaction(400, client=ScriptedClient("Summary.", repeat=True))
        billing = member("billing", "word " * 40, repeat=True, context_providers=[compaction])
        return Team([member("triage", to("billing")), billing], history=SQLiteHistoryProvider(tmp_path / "app.db"))

    for turn in range(8):
        async with start() as team:
            assert (await ask(team, f"Question {turn}", session="s")).author == "billing"
    assert (await team.history.get_session("s")).state["start"] > 3


async def test_22_a_hand_off_holds_if_its_note_was_never_saved(tmp_path):
    class NoNotes(SQLiteHistoryProvider):
        async def save_state(self, session, state):
            raise OSError("The disk is gone.")

    with suppress(OSError):
        await Team([member("a", to("b")), member("b")], history=NoNotes(tmp_path / "a.db")).run("Hi", session="s")
    team = Team([member("a"), member("b", "Here.")], history=SQLiteHistoryProvider(tmp_path / "a.db"))
    assert (await team.resume("s")).author == "b"


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        (None, "50 model calls"),
        (Limits(tool_calls=3), "3 tool calls"),
        (Limits(tokens=9), "9 tokens"),
        (Limits(cost=0.00001), "dollars"),
    ],
)
async def test_22_handing_over_for_ever_ends_in_a_limit(ask, limits, words):
    team = Team([member("a", to("b"), repeat=True), member("b", to("a"), repeat=True)], limits=limits)
    with pytest.raises(LimitError, match=words):
        await ask(team, "Hi")


@pytest.mark.parametrize(
    ("names", "routes", "words"),
    [
        ([], None, "at least one"),
        (["a", "a"], None, "Two members are named 'a'"),
        (["a b", "a.b"], None, "must differ"),
        (["a", "b"], {"a": ["c"]}, "'c', who is no member"),
        (["a", "b"], {"c": []}, "'c', who is no member"),
        (["a", "b"], {"a": "b"}, "takes a list"),
    ],
)
def test_a_faulty_team_is_refused(names, routes, words):
    with pytest.raises((ValueError, TypeError), match=words):
        Team([member(name) for name in names], routes=routes)


async def test_a_runs_forced_tool_choice_ends_with_the_hand_off():
    billing = member("billing", "Refunded.")
    options = ChatOptions(tool_choice="transfer_to_billing", temperature=0)
    await Team([member("triage", to("billing")), billing]).run("Hi", options=options)
    assert billing.client.requests[0].options == ChatOptions(temperature=0)
