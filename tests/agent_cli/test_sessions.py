"""Going on with a conversation, and the saved ones."""

import json
import shutil

import pytest

from tests.support.model_server import call, failure
from tests.support.outside import ROOT

FORMAT_1 = ROOT / "tests/agent_pipeline/sessions/format_1.db"
APP = """
from agent_pipeline import Agent, SQLiteHistoryProvider, Team, Workflow

team = Team([Agent("openai:triage", name="triage"), Agent("openai:billing", name="billing")])
keeper = Agent("openai:keeper", context_providers=[SQLiteHistoryProvider("own.db")])

async def shout(flow, text):
    return (await flow.run(Agent("openai:writer", name="writer"), text)).text.upper()

workflow = Workflow(shout)
"""


@pytest.fixture(autouse=True)
def app(model, tmp_path):
    model.always = "ok"
    (tmp_path / "app.py").write_text(APP)


def last_request(model):
    return model.requests[-1]["model"], [message["content"] for message in model.requests[-1]["messages"]]


def test_continue_takes_the_last_conversation_with_its_model_instructions_and_options(cli, model):
    cli("chat", "other", "-m", "openai:other", "--session", "zebra")
    cli("chat", "one", "-m", "openai:first", "-s", "Be brief.", "-o", "seed", "7")
    cli("chat", "secret", "--no-save", AGENT_PIPELINE_MODEL="openai:default")
    assert last_request(model) == ("default", ["secret"])
    model.script(failure(404, "No such model"), failure(404, "No such model"))
    cli("chat", "lost", "-m", "openai:typo", status=1)
    cli("chat", "lost", "-c", "-m", "openai:typo", status=1)

    cli("chat", "-c", "two", AGENT_PIPELINE_MODEL="openai:default")
    assert (last_request(model), model.requests[-1]["seed"]) == (("first", ["Be brief.", "one", "ok", "two"]), 7)
    cli("chat", "-c", "three", "-m", "openai:second")
    assert (model.requests[-1]["model"], "seed" in model.requests[-1]) == ("second", False)
    cli("chat", "again", "--session", "zebra")
    assert last_request(model) == ("other", ["other", "ok", "again"])


def test_list_show_and_delete(cli, model, lights, tmp_path):
    assert (cli("sessions", "list").stdout, (tmp_path / "config").exists()) == ("", False)
    model.script(call("home-get_all_lights"), "All \x1b[2Jon.")
    cli("chat", "Which\nlights?", "-m", "openai:a", "--session", "home", "--openapi", f"home={lights.document_url}")
    newest = json.loads(cli("chat", "hi", "-m", "openai:b", "--json").stdout)["session"]
    assert (tmp_path / "config/agent-pipeline").stat().st_mode & 0o077 == 0

    rows = [line.split("\t") for line in cli("sessions", "list").stdout.splitlines()]
    assert [(name, *rest) for name, _, *rest in rows] == [
        (newest, "openai:b", "hi"),
        ("home", "openai:a", "Which lights?"),
    ]
    assert "Did you mean 'home'?" in cli("sessions", "delete", newest, "hone", status=1).stderr
    cli("sessions", "delete", newest)
    shown = cli("sessions", "show").stdout
    assert shown.startswith("## user\nWhich\nlights?\n\n## assistant\n→ home-get_all_lights {}\n\n## tool\n← ")
    assert shown.endswith("## assistant\nAll \\u001b[2Jon.\n")
    assert "had --openapi" in cli("chat", "-c", "And?").stderr
    assert model.requests[-1]["model"] == "a"


def test_a_file_of_format_1_is_read_unchanged_and_goes_on(cli, model, tmp_path):
    store = ("--store", shutil.copy(FORMAT_1, tmp_path))
    listed = json.loads(cli("sessions", "list", "--json", *store).stdout)
    assert [row["session"] for row in listed] == ["compacted", "waiting", "all parts"]
    assert "A lamp 🙂" in cli("sessions", "show", "all parts", *store).stdout
    assert (tmp_path / FORMAT_1.name).read_bytes() == FORMAT_1.read_bytes()
    expected = json.loads(FORMAT_1.with_suffix(".json").read_text(encoding="utf-8"))["waiting"]
    assert json.loads(cli("sessions", "show", "waiting", "--json", *store).stdout)["messages"] == expected["messages"]
    cli("chat", "-c", "more", "-m", "openai:test", *store)
    assert len(model.requests[0]["messages"]) == 11


def test_a_chat_works_where_nothing_can_be_saved(cli, tmp_path):
    (tmp_path / "config").touch()
    done = cli("chat", "hi", "-m", "openai:test")
    assert (done.stdout, "not saved" in done.stderr) == ("ok\n", True)
    assert "config/agent-pipeline" in cli("chat", "hi", "-m", "openai:test", "--session", "work", status=1).stderr


def test_a_team_goes_on_with_its_active_member(cli, model):
    model.script(call("transfer_to_billing"), "Refunded.")
    assert cli("chat", "Charged twice", "--agent", "app:team", AGENT_PIPELINE_MODEL="openai:x").stdout == "Refunded.\n"
    assert "Add --agent app:team" in cli("chat", "-c", "Thanks", status=2).stderr
    cli("chat", "-c", "Thanks", "--agent", "app:team")
    assert [request["model"] for request in model.requests] == ["triage", "billing", "billing"]
    assert last_request(model)[1][0] == "Charged twice"


def test_a_workflow_is_saved_in_the_named_store(cli):
    assert cli("chat", "tea", "--agent", "app.py:workflow", "--store", "flows.db").stdout == "OK\n"
    assert cli("sessions", "show", "--store", "flows.db").stdout == "## user\ntea\n\n## assistant\nOK\n"


def test_an_agent_with_a_store_of_its_own_keeps_it(cli, model):
    cli("chat", "one", "--agent", "app:keeper")
    cli("chat", "two", "--agent", "app:keeper", "-c")
    assert last_request(model) == ("keeper", ["one", "ok", "two"])
    assert "two" in cli("sessions", "show", "--store", "own.db").stdout
    assert "a store of its own" in cli("sessions", "show", status=1).stderr
