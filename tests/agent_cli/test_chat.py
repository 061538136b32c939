import json
import re
import shlex
import sys

import pytest

from tests.support import office_files
from tests.support.model_server import Say, call, delta, events, failure

CHAT = ("chat", "--model", "openai:test")
TURN_OFF = Say("One moment.", [("home-change_light_state", {"id": 3, "isOn": False})])


def tool_names(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_only_the_answer_goes_to_standard_output(cli, model, lights):
    model.script(TURN_OFF, "It is off.")
    done = cli(*CHAT, "Turn off light 3", "--openapi", f"home={lights.document_url}", "--yes", "--trace")
    assert (done.stdout, lights.lights[3]["isOn"]) == ("It is off.\n", False)
    assert '→ home-change_light_state {"id": 3, "isOn": false}' in done.stderr
    tree = r"invoke_agent agent +\d+ ms +20 tokens in, 10 out\n├── chat test .*\n├── execute_tool home-.*\n└── chat"
    assert re.search(tree, done.stderr)


def test_without_a_terminal_reading_is_allowed_and_changing_is_refused(cli, model, lights):
    model.script(call("home-get_all_lights"), TURN_OFF, "I may not.")
    done = cli(*CHAT, "Turn off light 3", "--openapi", f"home={lights.document_url}", "--json", input="y\n")
    response = json.loads(done.stdout)
    assert (response["text"], response["usage"]["input_tokens"], len(response["messages"])) == ("I may not.", 30, 5)
    assert lights.lights[3]["isOn"]
    assert "isOn" in model.tool_results()[0]
    assert "refused" in model.tool_results()[1]
    assert "--yes" in done.stderr


def test_a_named_session_outlives_the_process_and_piped_lines_are_turns(cli, model):
    model.always = lambda request: f"saw {len(request['messages'])}"
    assert cli(*CHAT, "--session", "work", input="one\n\ntwo\n").stdout == "saw 1\nsaw 3\n"
    assert cli(*CHAT, "-", "--session", "work", input="three\nand more\n").stdout == "saw 5\n"
    assert cli(*CHAT, "four").stdout == "saw 1\n"


def test_escapes_and_markup_stay_text(cli, model):
    model.script(call("[red]\x1b[2J"), "\x1b]0;title\x07[bold]\x9b1m")
    done = cli(*CHAT, "hi")
    assert done.stdout == "\\u001b]0;title\\u0007[bold]\\u009b1m\n"
    assert "→ [red]\\u001b[2J" in done.stderr


def test_several_documents_each_get_their_own_flags(cli, model, lights):
    model.script("ok")
    documents = ["--openapi", f"a={lights.document_url}", "--openapi", f"b={lights.document_url}"]
    cli(*CHAT, "hi", *documents, "--include", "a:GET", "--exclude", "b:GET")
    assert tool_names(model.requests[0]) == ["a-get_all_lights", "b-change_light_state"]
    assert "say which one" in cli(*CHAT, "hi", *documents, "--header", "X-Key=HOME", status=2).stderr


def test_a_large_api_is_searched(cli, model, tmp_path):
    paths = {f"/thing{n}": {"get": {"summary": f"Thing {n}"}} for n in range(200)} | {"/zebras": {"get": {}}}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "info": {"title": "zoo"}, "paths": paths}))
    model.script("ok")
    cli(*CHAT, "List the zebras", "--openapi", "api.json")
    assert len(model.requests[0]["tools"]) < 20
    assert any("zebras" in name for name in tool_names(model.requests[0]))


def test_a_folder_of_documents_is_quoted(cli, model, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/leave.md").write_text("Everyone has 27 days of leave.")
    model.script("27 days.")
    done = cli(*CHAT, "How much leave?", "--documents", "notes")
    assert "27 days of leave" in json.dumps(model.requests[0])
    assert "Sources: leave.md" in done.stderr


def test_office_files_are_quoted_by_their_place_and_the_rest_is_told(cli, model, tmp_path):
    (folder := tmp_path / "share").mkdir()
    office_files.word("Otters are protected.").save(folder / "a.docx")
    office_files.workbook(Counts=[["Otters"], [27]]).save(folder / "b.xlsx")
    office_files.slides("Welcome", "Otters dive").save(folder / "c.pptx")
    (folder / "d.pdf").write_bytes(office_files.drawn_pdf([], office_files.pdf_lines("Otters swim")))
    (folder / "e.pdf").write_text("<html>Sign in")
    (folder / "f.png").touch()
    model.script("27.")
    told = cli(*CHAT, "How many otters?", "--documents", "share").stderr
    assert "| 27 |" in json.dumps(model.requests[0])
    sources = set(told.partition("Sources: ")[2].strip().split(", "))
    assert sources == {"a.docx", "b.xlsx (sheet Counts)", "c.pptx (slide 2)", "d.pdf (page 2)"}
    lines = ["d.pdf: Page 1 holds no text", "e.pdf: It is a web page", "Skipped f.png", "1 skipped, 1 unreadable"]
    assert [told.count(line) for line in lines] == [1] * 4


@pytest.mark.parametrize("name", ["mine:agent", "mine:make"])
@pytest.mark.parametrize("needs", ["sync(asyncio.sleep(0))", "asyncio.get_running_loop()"])
def test_the_users_own_code_may_use_the_sync_forms_or_need_a_loop(cli, model, tmp_path, name, needs):
    (tmp_path / "mine.py").write_text(
        "import asyncio\nfrom agent_pipeline import Agent, sync\n"
        f"def make():\n    {needs}\n    print('made')\n    return Agent('openai:mine')\n"
        + ("agent = make()" if name == "mine:agent" else "")
    )
    model.script("ok")
    assert cli("chat", "hi", "--agent", name).stdout == "made\nok\n"


def test_the_users_own_agent_takes_the_other_flags(cli, model, lights, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from agent_pipeline import Agent\nclass Mine(Agent):\n    client, instructions = 'openai:mine', 'Be mine.'"
    )
    model.script("ok")
    cli("chat", "hi", "--agent", "mine:Mine", "--openapi", lights.document_url, "--instructions", "Be brief.")
    [request] = model.requests
    assert (request["model"], request["messages"][0]["content"]) == ("mine", "Be mine.\n\nBe brief.")
    assert len(request["tools"]) == 2


@pytest.mark.parametrize(("yes", "count"), [("", 1), ("--yes", 2)])
def test_an_api_served_over_mcp_is_used_by_chat(cli, model, lights, yes, count):
    server = f"{shlex.quote(sys.executable)} -m agent_cli serve mcp --openapi home={lights.document_url} {yes}"
    model.script(call("home-get_all_lights"), "ok")
    cli(*CHAT, "hi", "--mcp", server)
    assert len(model.requests[0]["tools"]) == count
    assert "isOn" in model.tool_results()[0]


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["--modle", "x"], 2, "--model"),
        (["--model", "gpt-4o"], 1, "openai:"),
        (["--model", "anthropic:claude"], 1, "ANTHROPIC_API_KEY"),
        ([*CHAT[1:], "--openapi", "missing.yaml"], 1, "missing.yaml"),
        ([*CHAT[1:], "--server-url", "http://127.0.0.1"], 2, "--openapi"),
        ([*CHAT[1:], "--mcp", "no-such-program"], 1, "no-such-program"),
        (["--agent", "nowhere:agent"], 2, "No module named 'nowhere'"),
        (["--agent", "os:sep"], 2, "not an agent"),
        (CHAT[1:], 1, "401: bad\\u001b key"),
    ],
)
def test_a_mistake_is_one_line(cli, model, arguments, status, complaint):
    model.always = failure(401, "bad\x1b\nkey")
    done = cli("chat", "hi", *arguments, status=status, ANTHROPIC_API_KEY="")
    [line] = done.stderr.splitlines()
    assert (done.stdout, line.startswith("Error: "), complaint in line) == ("", True, True), line


def test_the_pages_that_a_model_cites_are_listed(cli, model):
    cited = {"type": "url_citation", "url_citation": {"url": "https://example.com/tea", "title": "Tea"}}
    model.always = events(delta("stop", content="Green.", annotations=[cited]))
    assert "Tea <https://example.com/tea>" in cli(*CHAT, "Which tea?").stderr
    sources = json.loads(cli(*CHAT, "Which tea?", "--json").stdout)["sources"]
    assert sources == [{"url": "https://example.com/tea", "title": "Tea", "quote": None}]
