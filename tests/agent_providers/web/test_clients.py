"""The server as the real clients of AG-UI and the AI SDK see it."""

import asyncio
import base64

import httpx
import pytest

from agent_pipeline import (
    Agent,
    AgentError,
    AgentResponse,
    BaseAgent,
    Message,
    RateLimitError,
    SQLiteHistoryProvider,
    Team,
    ToolCall,
    live,
    text_filter,
)
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AAgent, A2AServer

FIND = 'find_order {"order": 7}'
REFUND = 'refund {"order": 7, "euros": 40}'
ASK = 'choose_delivery {"question": "How?"}'
NESTED = 'clerk {"input": "refund {\\"order\\": 8, \\"euros\\": 5}"}'
DELIVERY = {"speed": "express", "floor": 2}
YES = {"approved": True}


@pytest.fixture
def tab_for(open_tab, protocol, serve):
    async def tab_for(agent, **settings):
        return open_tab(protocol, await serve(agent, **settings))

    return tab_for


async def assert_a_reload_shows(tab, seen):
    again = await tab.do("reload")
    assert (again.messages, again.pending, again.error) == (seen.messages, seen.pending, None)


async def test_a_conversation_with_a_tool(tab_for, shop):
    tab = await tab_for(shop.agent())
    assert (await tab.send("Hi")).lines == ["Hi", "Hello from the shop."]
    seen = await tab.send(FIND)
    assert seen.lines[2:] == [FIND, "One moment.", "find_order()", 'Done: {"order":7,"item":"lamp"}']
    assert "Searching 2 warehouses" in str(seen.events)
    assert [message.text for message in shop.requests[1].messages] == ["Hi", "Hello from the shop.", FIND]
    await assert_a_reload_shows(tab, seen)


@pytest.mark.parametrize(
    ("decision", "effects", "answer"),
    [(YES, ["refunded 40 for 7"], "Paid 40."), ({"approved": False, "reason": "Too much"}, [], "Too much")],
)
async def test_an_approval_survives_a_restart(open_tab, protocol, serve, shop, tmp_path, decision, effects, answer):
    async with (
        SQLiteHistoryProvider(tmp_path / "chat.db") as first,
        SQLiteHistoryProvider(tmp_path / "chat.db") as second,
    ):
        tab = open_tab(protocol, await serve(shop.agent(history=first)))
        seen = await tab.send(REFUND)
        assert not shop.effects
        tab = open_tab(protocol, await serve(shop.agent(history=second)), tab.thread)
        await assert_a_reload_shows(tab, seen)
        seen = await tab.decide({seen.pending[0]: decision})
        assert (shop.effects, seen.pending) == (effects, [])
        assert answer in seen.lines[-1]
        await assert_a_reload_shows(tab, seen)


async def test_ag_ui_edits_the_arguments(open_tab, serve, shop):
    tab = open_tab("ag-ui", await serve(shop.agent()))
    [call] = (await tab.send(REFUND)).pending
    for wrong in ({"approved": "yes"}, YES | {"editedArgs": {"order": 7, "euros": "all"}}):
        assert call in (await tab.decide({call: wrong})).error
    await tab.decide({call: YES | {"editedArgs": {"order": 7, "euros": 15}}})
    assert shop.effects == ["refunded 15 for 7"]


async def test_an_answer_that_does_not_fit_can_be_given_again(tab_for, shop):
    tab = await tab_for(shop.agent())
    [call] = (await tab.send(ASK)).pending
    assert "floor" in (await tab.decide({call: {"answer": DELIVERY | {"floor": -1}}})).error
    seen = await tab.decide({call: {"answer": DELIVERY}})
    assert '"speed":"express"' in seen.lines[-1]
    await assert_a_reload_shows(tab, seen)


async def test_calls_wait_side_by_side_and_within_another_agent(tab_for, shop):
    tab = await tab_for(shop.agent())
    seen = await tab.send(f"{FIND} {REFUND} {ASK} {NESTED}")
    await assert_a_reload_shows(tab, seen)
    refund, question, nested = seen.pending
    seen = await tab.decide({refund: YES, question: {"answer": DELIVERY}, nested: YES})
    assert sorted(shop.effects) == ["found 7", "refunded 40 for 7", "refunded 5 for 8"]
    assert seen.lines[-1].endswith("Done: Paid 5.")
    again = await tab.do("reload")
    assert sorted(again.messages, key=str) == sorted(seen.messages, key=str)


async def test_a_team_hands_over_and_the_member_keeps_the_thread(tab_for, shop):
    tab = await tab_for(shop.team())
    seen = await tab.send(REFUND)
    assert seen.lines == [REFUND, "transfer_to_billing()", "One moment.", "refund()"]
    await tab.decide({seen.pending[0]: YES})
    seen = await tab.send("Thanks")
    assert seen.lines[4:] == ["Done: Paid 40.", "Thanks", "Hello from the shop."]
    assert "'author': 'billing'" in str(seen.events)
    await assert_a_reload_shows(tab, seen)


@pytest.mark.parametrize("reloads", [False, True])
async def test_a_workflow_shows_its_steps_and_waits_three_times(tab_for, shop, reloads):
    tab = await tab_for(shop.workflow())
    seen = await tab.send('refund {"order": 9, "euros": 1}')
    for decision in ({"answer": DELIVERY}, YES, YES):
        if reloads:
            await assert_a_reload_shows(tab, seen)
        [call] = seen.pending
        seen = await tab.decide({call: decision})
    assert seen.lines[1:] == ["find_order()", "ask()", "refund()", "refund()", "Paid 40. express. Done: Paid 1."]
    assert shop.effects == ["found 7", "refunded 40 for 7", "refunded 1 for 9"]
    await assert_a_reload_shows(tab, seen)


async def test_a_workflow_runs_twice_in_one_thread(tab_for, shop):
    tab = await tab_for(shop.workflow())
    for _ in range(2):
        seen = await tab.send("Hi")
        for decision in ({"answer": DELIVERY}, YES):
            seen = await tab.decide({seen.pending[0]: decision})
    assert seen.lines == ["Hi", "find_order()", "ask()", "refund()", "Paid 40. express. Hello from the shop."] * 2
    assert shop.effects == ["found 7", "refunded 40 for 7"] * 2
    await assert_a_reload_shows(tab, seen)


async def test_an_own_kind_of_agent_and_a_remote_one(tab_for, shop):
    class Echo:
        async def respond(self, ctx):
            return AgentResponse([Message("assistant", ctx.messages[-1].text.upper())])

    tab = await tab_for(BaseAgent(Echo()))
    seen = await tab.send("hi")
    assert seen.lines == ["hi", "HI"]
    await assert_a_reload_shows(tab, seen)
    async with A2AServer(shop.agent()).listen() as url, A2AAgent(url) as remote:
        tab = await tab_for(remote)
        seen = await tab.decide({(await tab.send(REFUND)).pending[0]: YES})
        assert (seen.lines[-1], shop.effects) == ("Done: Paid 40.", ["refunded 40 for 7"])
        assert (await tab.do("reload")).lines == seen.lines


async def test_files_go_both_ways(tab_for, shop):
    tab = await tab_for(shop.agent())
    file = {"type": "file", "url": "data:text/plain;base64,aGk=", "mediaType": "text/plain", "filename": "a.txt"}
    seen = await tab.send("invoice {}", files=[file])
    sent = shop.requests[0].messages[0].parts[0]
    assert (sent.data, sent.name) == (b"hi", "a.txt")
    assert base64.b64encode(b"item,euros\nlamp,40\n").decode() in str(seen.messages)
    await assert_a_reload_shows(tab, seen)


async def test_only_the_shared_keys_of_the_state_go_out(tab_for, shop):
    tab = await tab_for(shop.agent(), share_state=["order"])
    seen = await tab.send(FIND)
    assert [e.get("snapshot", e.get("data")) for e in seen.events if "state" in e["type"].lower()] == [{}, {"order": 7}]
    assert "secret" not in str(seen) + str(await tab.do("reload"))


@pytest.mark.parametrize("kind", ["agent", "team"])
async def test_a_tool_of_the_page_never_replaces_the_agents(tab_for, protocol, shop, kind):
    tools = [{"name": name, "description": "", "parameters": {"type": "object"}} for name in ("where", "find_order")]
    seen = await (await tab_for(shop.agent())).send("where {}", tools=tools)
    assert "no tool named 'where'" in seen.lines[-1]
    tab = await tab_for(getattr(shop, kind)(), page_tools=True)
    seen = await tab.send(f"where {{}} {FIND}", tools=tools)
    [call] = seen.pending if protocol == "ai-sdk" else seen.events[-1]["outcome"]["pendingToolCallIds"]
    seen = await tab.decide({call: {"answer": "Oslo"}})
    assert seen.lines[-1] == 'Done: Oslo {"order":7,"item":"lamp"}'


@pytest.mark.parametrize("text", ["fail", f"{FIND} fail"])
async def test_an_error_keeps_the_vendors_words_back_and_the_thread_goes_on(tab_for, shop, text):
    tab = await tab_for(shop.agent())
    seen = await tab.send(text)
    assert seen.error == "The agent's model failed with RateLimitError."
    assert "sk-secret" not in str(seen)
    assert (await tab.send("Hi")).lines[-2:] == ["Hi", "Hello from the shop."]


async def test_a_message_that_a_guard_refused_does_not_spoil_the_next(tab_for, shop):
    @live
    async def guard(ctx, call_next):
        if any("rude" in message.text for message in ctx.messages):
            raise AgentError("Please be polite.")
        return await call_next(ctx)

    tab = await tab_for(shop.agent(middleware=[guard]))
    assert (await tab.send("Something rude")).error == "Please be polite."
    assert (await tab.send("Hi")).lines[-1] == "Hello from the shop."
    assert (await tab.do("reload")).lines == ["Hi", "Hello from the shop."]


async def test_an_answer_that_middleware_gave_is_shown_and_not_stored(tab_for, shop):
    @live
    async def guard(ctx, call_next):
        if "4111" in ctx.messages[0].text:
            return AgentResponse([Message("assistant", "Send no card numbers.")])
        return await call_next(ctx)

    tab = await tab_for(shop.agent(middleware=[guard]))
    assert (await tab.send("4111")).lines == ["4111", "Send no card numbers."]
    await tab.send("Hi")
    assert (await tab.do("reload")).lines == ["Hi", "Hello from the shop."]


async def test_a_chat_guard_holds_in_the_stream_and_after_a_reload(tab_for):
    model = ScriptedClient("The code is 1234.")
    tab = await tab_for(Agent(model, chat_middleware=[text_filter(r"\d{4}", "****")]))
    seen = await tab.send("Hi")
    assert seen.lines == ["Hi", "The code is ****."]
    await assert_a_reload_shows(tab, seen)


async def test_new_input_while_a_call_waits(tab_for, protocol, shop):
    """`useChat` lets people type on, which refuses the call. AG-UI demands the decision first."""
    tab = await tab_for(shop.agent())
    waiting = await tab.send(REFUND)
    other = tab.another()
    seen = await other.send("Never mind")
    if protocol == "ag-ui":
        assert (seen.pending, len(shop.requests)) == (waiting.pending, 1)
    else:
        assert seen.lines[-1] == "Hello from the shop."
        await tab.decide({waiting.pending[0]: YES})
        assert (await other.do("reload")).lines[-2:] == ["Never mind", "Hello from the shop."]
    assert not shop.effects


async def test_two_tabs_approve_the_same_call(tab_for, shop):
    tab = await tab_for(shop.agent())
    [call] = (await tab.send(REFUND)).pending
    other = tab.another()
    await other.do("reload")
    first, second = await asyncio.gather(tab.decide({call: YES}), other.decide({call: YES}))
    assert shop.effects == ["refunded 40 for 7"]
    assert first.lines == second.lines == [REFUND, "One moment.", "refund()", "Done: Paid 40."]


@pytest.mark.parametrize("is_in_team", [False, True])
async def test_a_failed_run_goes_on_from_its_steps_once(open_tab, serve, shop, is_in_team):
    model = ScriptedClient(ToolCall("1", "find_order", {"order": 7}), RateLimitError("Busy"), "A lamp.")
    agent = Agent(model, tools=shop.tools)
    tab = open_tab("ai-sdk", await serve(Team([agent]) if is_in_team else agent))
    assert (await tab.send("Hi")).error
    seen = await tab.do("resume")
    assert (seen.lines, seen.error) == (["Hi", "find_order()", "A lamp."], None)
    await assert_a_reload_shows(tab, seen)
    assert ((await tab.do("resume")).lines, shop.effects, len(model.requests)) == (seen.lines, ["found 7"], 3)


async def test_a_saved_answer_is_not_made_anew(open_tab, serve, shop):
    tab = open_tab("ai-sdk", await serve(shop.agent()))
    await tab.send("Hi")
    assert "cannot be edited or answered anew" in (await tab.do("regenerate")).error
    assert len(shop.requests) == 1


@pytest.mark.parametrize("text", ["Hi", FIND])
async def test_stop_keeps_the_message_and_what_was_said(tab_for, shop, text):
    tab = await tab_for(shop.agent())
    shop.may_finish.clear()
    sending = asyncio.create_task(tab.send(text))
    await shop.is_held.wait()
    async with httpx.AsyncClient() as http:
        assert (await http.post(f"{tab.url}/threads/{tab.thread}/stop")).json() == {"stopped": True}
    seen = await sending
    assert seen.events[-1]["type"] == "abort" or seen.events[-1]["outcome"] == {"type": "cancelled"}
    await assert_a_reload_shows(tab, seen)
    shop.may_finish.set()
    assert (await tab.send("Go on")).lines[-1] == "Hello from the shop."
    assert shop.requests[-1].messages[0].text == text
