"""The interactive chat, on a pseudo-terminal."""

import pexpect
import pytest

from tests.support.model_server import STALL, call, delta, events

TURN_OFF = call("home-change_light_state", id=3, isOn=False)


@pytest.fixture
def chat(command, environment, lights):
    arguments = ["chat", "--model", "openai:test", "--openapi", f"home={lights.document_url}"]
    with pexpect.spawn(command, arguments, env=environment | {"TERM": "xterm"}, encoding="utf-8", timeout=30) as child:
        child.expect_exact("> ")
        yield child


def say(chat, line, *expected):
    chat.sendline(line)
    for text in expected:
        chat.expect_exact(text)


def test_changes_are_asked_about(chat, model, lights):
    model.script(TURN_OFF, "Left on.", TURN_OFF, "Now **off**, as `a<b>` <i>.")
    say(chat, "Turn off light 3", '{"id": 3, "isOn": false}', "Allow it?")
    say(chat, "not now", "Left on.", "\n> ")
    assert (lights.lights[3]["isOn"], "not now" in model.tool_results()[0]) == (True, True)
    say(chat, "\x1b[A", "Allow it?")  # The up arrow.
    say(chat, "y", "\x1b[1moff", "<i>.", "\n> ")
    assert (lights.lights[3]["isOn"], model.requests[2]["messages"][-1]["content"]) == (False, "Turn off light 3")
    chat.sendeof()
    chat.expect(pexpect.EOF)
    assert chat.wait() == 0


def test_ctrl_c_stops_the_turn_and_keeps_the_conversation(chat, model, lights):
    model.script("Hello.", events(delta(content="Once upon"), STALL), TURN_OFF, "Still here.")
    say(chat, "hi", "Hello.", "\n> ")
    for line, sign in (("A story", "Once upon"), ("Turn off light 3", "Allow it?")):
        say(chat, line, sign)
        chat.sendintr()
        chat.expect_exact("Stopped.")
        chat.expect_exact("\n> ")
    assert model.client_left.wait(10)
    say(chat, "And?", "Still here.")
    assert model.requests[-1]["messages"][1]["content"] == "Hello."
    assert lights.lights[3]["isOn"]


def test_markdown_cannot_spell_an_escape(chat, model):
    model.script("<http://a.test/%1B%5D0;title%07> and &#x202e;back")
    say(chat, "hi", r"http://a.test/\u001b]0;title\u0007", r"\u202eback")
