"""The interactive chat, on a pseudo-terminal."""

import time

import pexpect
import pytest

from tests.support.model_server import STALL, Say, call, delta, events
from tests.support.processes import status

PROMPT = "\n> "
TURN_OFF = call("home-change_light_state", id=3, isOn=False)


@pytest.fixture
def chat(command, environment, lights):
    arguments = ["chat", "--model", "openai:test", "--openapi", f"home={lights.document_url}"]
    with pexpect.spawn(command, arguments, env=environment | {"TERM": "xterm"}, encoding="utf-8", timeout=30) as child:
        child.expect_exact(PROMPT)
        yield child


def say(chat, line, *expected):
    chat.sendline(line)
    for text in expected:
        chat.expect_exact(text)


def press_ctrl_c(chat):
    """Waits until the chat is idle, since Python's readline holds back an earlier Ctrl-C until Enter is pressed."""
    while status(chat.pid)[0] in "RD":
        time.sleep(0.01)
    chat.sendintr()


def test_changes_are_asked_about(chat, model, lights):
    model.script(TURN_OFF, "Left on.", TURN_OFF, "Now **off**, as `a<b>` <i>.")
    say(chat, "Turn off light 3", '{"id": 3, "isOn": false}', "Allow it?")
    say(chat, "not now", "Left on.", PROMPT)
    assert (lights.lights[3]["isOn"], "not now" in model.tool_results()[0]) == (True, True)
    say(chat, "\x1b[A", "Allow it?")  # The up arrow.
    say(chat, "y", "\x1b[1moff", "<i>.", PROMPT)
    assert (lights.lights[3]["isOn"], model.requests[2]["messages"][-1]["content"]) == (False, "Turn off light 3")
    chat.sendeof()
    chat.expect(pexpect.EOF)
    assert chat.wait() == 0


def test_ctrl_c_stops_the_turn_and_keeps_the_conversation(chat, model, lights):
    model.script("Hello.", events(delta(content="Once upon"), STALL), TURN_OFF, "Still here.")
    say(chat, "hi", "Hello.", PROMPT)
    for line, *signs in (("A story", "Once upon"), ("Turn off light 3", "Allow it?", "? ")):
        say(chat, line, *signs)
        press_ctrl_c(chat)
        chat.expect_exact("Stopped.")
        chat.expect_exact(PROMPT)
    assert model.client_left.wait(10)
    say(chat, "And?", "Still here.")
    assert model.requests[-1]["messages"][1]["content"] == "Hello."
    assert lights.lights[3]["isOn"]


def test_markdown_cannot_spell_an_escape(chat, model):
    model.script("<http://a.test/%1B%5D0;title%07> and &#x202e;back")
    say(chat, "hi", r"http://a.test/\u001b]0;title\u0007", r"\u202eback")


@pytest.mark.parametrize(
    "keys",
    [
        "\x1b[200~  def f():\r\r\treturn 1\x1b[201~\r",
        "  def f():\r\r\treturn 1\r",
        "  def f():\x1b\r\x1b\r\treturn 1\r",
    ],
    ids=["marked as a paste", "not marked", "Alt-Enter"],
)
def test_many_lines_are_one_turn(chat, model, keys):
    model.script("Read.")
    chat.send(keys)
    chat.expect_exact("Read.")
    assert [message["content"] for message in model.requests[0]["messages"]] == ["  def f():\n\n\treturn 1"]


def test_a_long_paste_that_is_not_marked_is_one_turn(chat, model):
    model.script("Read.")
    lines = [f"line {n}" for n in range(300)]
    say(chat, "\r".join(lines), "Read.")
    assert model.requests[0]["messages"][0]["content"].split("\n") == lines


def test_redirected_output_holds_the_answers_alone(command, environment, model, tmp_path):
    model.script("Read.")
    arguments = ["-c", f"{command} chat -m openai:test > answers"]
    with pexpect.spawn("sh", arguments, env=environment | {"TERM": "xterm"}, cwd=tmp_path, encoding="utf-8") as chat:
        chat.expect_exact(PROMPT)
        say(chat, "\x1b[200~one\rtwo\x1b[201~", PROMPT)
        say(chat, "/exit")
        chat.expect(pexpect.EOF)
    assert ((tmp_path / "answers").read_text(), model.requests[0]["messages"][0]["content"]) == ("Read.\n", "one\ntwo")


def test_always_allows_that_tool_alone_until_the_chat_ends(command, environment, model, lights):
    apis = [f"--openapi={name}={lights.document_url}" for name in ("home", "office")]
    arguments = ["chat", "-m", "openai:test", "--session", "s", *apis]
    both = Say(calls=[("home-change_light_state", {"id": n, "isOn": True}) for n in (1, 2)])
    model.script(
        both, "Both on.", TURN_OFF, "Three off.", call("office-change_light_state", id=1, isOn=False), TURN_OFF
    )
    with pexpect.spawn(command, arguments, env=environment, encoding="utf-8", timeout=30) as chat:
        chat.expect_exact("> ")
        say(chat, "Turn on 1 and 2", "[a]lways")
        say(chat, "a", "Both on.", "> ")
        say(chat, "Turn off 3", "Three off.", "> ")
        say(chat, "And the office", "office-change_light_state", "Allow it?")
    assert [lights.lights[n]["isOn"] for n in (1, 2, 3)] == [True, True, False]
    with pexpect.spawn(command, [*arguments, "-c", "Again"], env=environment, encoding="utf-8", timeout=30) as chat:
        chat.expect_exact("Allow it?")


def test_a_file_is_attached_to_the_next_turn_and_usage_is_told(chat, model, tmp_path):
    (path := tmp_path / "my notes.txt").write_text("27 days")
    model.always = "Read."
    say(chat, "/attach nowhere.txt", "cannot be attached", PROMPT)
    say(chat, f"/attach '{path}'", "next message", PROMPT)
    say(chat, "How many?", "Read.", PROMPT)
    say(chat, "Sure?", "Read.", PROMPT)
    say(chat, "/usage", "Tokens: 10 in, 5 out", "Tokens: 20 in, 10 out. Cost: unknown")
    first, _, second = (message["content"] for message in model.requests[-1]["messages"])
    assert ("27 days" in str(first), second) == (True, "Sure?")


def test_a_pipeline_that_a_person_typed_is_waited_for(command, environment, model, tmp_path):
    model.script("Read.")
    shell = pexpect.spawn("bash --norc -i", env=environment | {"HISTFILE": ""}, cwd=tmp_path, encoding="utf-8")
    with shell:
        slow = "(until [ -e go ]; do sleep 0.1; done; echo late)"
        say(shell, f"{slow} | {command} chat -m openai:test Summarise", "Waiting for the piped text")
        (tmp_path / "go").touch()
        shell.expect_exact("Read.")
    assert model.requests[0]["messages"][0]["content"] == "late\n\nSummarise"
