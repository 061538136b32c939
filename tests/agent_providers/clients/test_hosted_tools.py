"""Search and code that run at the vendor, and the citations that come of them."""

import json

import pytest
from pydantic import BaseModel

from agent_pipeline import (
    Agent,
    ChatOptions,
    Citation,
    CodeInterpreter,
    Compaction,
    Document,
    Hit,
    InMemoryHistoryProvider,
    ModelError,
    RagProvider,
    SQLiteHistoryProvider,
    SQLiteIndex,
    Team,
    Text,
    WebSearch,
    Workflow,
    text_filter,
)
from agent_pipeline.kit import vendor as kit
from agent_pipeline.testing import ScriptedClient
from tests.support.model_server import Raw, failure
from tests.support.recordings import body_of, load
from tests.support.vendor_answers import Answer
from tests.support.vendors import APIS

SEARCHES = {
    "anthropic": "anthropic.anthropic.{}search-citations.json",
    "vertex-claude": "anthropic.anthropic.{}search-citations.json",
    "gemini": "gemini.google.{}search-citations.json",
    "vertex-gemini": "gemini.google.{}search-citations.json",
    "openai-responses": "openai-responses.openai.{}search-citation.json",
    "azure-responses": "openai-responses.openai.{}search-citation.json",
}


def now() -> str:
    return "noon"


def recorded(name):
    recording = load(name)
    return Raw([body_of(recording)], headers={"content-type": recording["content_type"]})


def whole(body):
    return Raw([json.dumps(body).encode()])


@pytest.mark.parametrize(
    ("api", "search", "code"),
    [
        ("openai-responses", '"type": "web_search"', '"type": "code_interpreter"'),
        ("azure-responses", '"type": "web_search"', '"type": "code_interpreter"'),
        ("anthropic", '"web_search_20250305"', '"code_execution_20250825"'),
        ("gemini", '"googleSearch"', '"codeExecution"'),
        ("vertex-gemini", '"googleSearch"', '"codeExecution"'),
    ],
)
async def test_they_are_offered_beside_ordinary_tools(serve, ask, api, search, code):
    vendor = serve(api).script(Answer(calls=[("a", "now", {})]), "ok")
    assert (await ask(Agent(vendor.client(), tools=[WebSearch(), now, CodeInterpreter()]), "hi")).text == "ok"
    assert all(words in vendor.sent for words in (search, code, "noon"))
    assert len(vendor.requests[-1]["tools"]) == 3


@pytest.mark.parametrize("api", ["openai-responses", "anthropic"])
async def test_a_search_takes_domains_and_the_vendors_own_fields(serve, api):
    extra = {"user_location": {"type": "approximate", "country": "NO"}}
    vendor = serve(api).script("ok")
    await Agent(vendor.client(), tools=[WebSearch(allowed_domains="python.org", extra=extra)]).run("hi")
    (tool,) = vendor.requests[0]["tools"]
    assert tool.get("filters", tool)["allowed_domains"] == ["python.org"]
    assert tool["user_location"] == extra["user_location"]


@pytest.mark.parametrize(
    ("api", "model", "tools", "words"),
    [
        *[(api, "m", [WebSearch()], "no WebSearch") for api in APIS if api not in SEARCHES],
        ("vertex-claude", "m", [CodeInterpreter()], "no CodeInterpreter"),
        ("gemini", "m", [WebSearch(allowed_domains=["python.org"])], "allowed_domains"),
        ("gemini", "gemini-2.5-flash", [WebSearch(), now], "either hosted tools or ordinary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_vendor_that_lacks_one_says_so_before_anything_is_sent(serve, api, model, tools, words):
    vendor = serve(api)
    with pytest.raises(ModelError, match=words):
        await Agent(vendor.client(model), tools=tools).run("hi")
    assert vendor.requests == []


async def test_a_client_of_ones_own_lacks_them_without_a_word_from_its_author(model):
    class Plain(kit.HttpChatClient):
        def write_request(self, ctx):
            return "chat", kit.to_json({"tools": [tool.name for tool in ctx.tools]})

    endpoint = kit.Vendor("Plain", model.url, "PLAIN", needs_key=False).endpoint({})
    agent = Agent(Plain("m", endpoint, "plain", kit.MessageRules(lambda role, parts: [])), tools=[WebSearch()])
    for _ in range(2):
        with pytest.raises(ModelError, match="Plain has no WebSearch"):
            await agent.run("hi")
    assert model.requests == []


async def test_the_prefix_openai_turns_to_responses_for_them(serve, monkeypatch):
    vendor = serve("openai-responses").script("ok")
    monkeypatch.setenv("OPENAI_BASE_URL", vendor.url)
    await Agent("openai:gpt-4.1", tools=[WebSearch()]).run("hi")
    assert vendor.paths == ["/responses"]


async def test_a_hosted_tool_is_demanded_in_words(serve):
    vendor = serve("openai-responses").script("ok")
    await Agent(vendor.client(), tools=[WebSearch(), now], options=ChatOptions(tool_choice="web_search")).run("hi")
    assert "Call the tool web_search" in vendor.requests[0]["instructions"]
    assert "tool_choice" not in vendor.requests[0]


@pytest.mark.parametrize("form", ["", "stream-"])
@pytest.mark.parametrize("api", SEARCHES)
async def test_citations_are_listed_stored_and_sent_back(serve, ask, tmp_path, api, form):
    name = SEARCHES[api].format(form)
    vendor = serve(api).script(recorded(name), "ok")
    async with SQLiteHistoryProvider(tmp_path / "history.db") as history:
        agent = Agent(vendor.client(), tools=[WebSearch()], context_providers=[history])
        response = await ask(agent, "hi", session="s")
    assert sorted({source.url for source in response.sources}) == load(name)["expect"]["cited_urls"]
    assert all(source.title for source in response.sources)
    assert any(source.quote for source in response.sources) == ("anthropic" in name)

    async with SQLiteHistoryProvider(tmp_path / "history.db") as history:
        assert (await history.get_messages("s"))[1].parts == response.messages[0].parts
        later = await Agent(vendor.client(), tools=[WebSearch()], context_providers=[history]).run("More.", session="s")
    assert not later.sources
    assert "Sources:" not in vendor.sent
    assert ("web_search_" in json.dumps(vendor.sent_messages)) == ("gemini" not in name)


@pytest.mark.parametrize("first", ["anthropic", "gemini", "openai-responses"])
async def test_another_vendor_gets_the_answer_and_its_sources_as_plain_text(serve, vendor, first):
    searching = serve(first).script(recorded(SEARCHES[first].format("stream-")))
    elsewhere = searching.client(base_url=searching.url.replace("127.0.0.1", "localhost"))
    response = await Agent(elsewhere, tools=[WebSearch()]).run("hi")
    await Agent(vendor.script("ok").client()).run(["hi", *response.messages, "More."])
    assert json.dumps(response.text, ensure_ascii=False)[1:-1] in vendor.sent
    assert all(source.url in vendor.sent for source in response.sources)
    assert not any(word in vendor.sent for word in ("web_search_", "encrypted_index", "srvtoolu_"))


async def test_sources_hold_passages_and_citations_and_outlast_a_filter(serve, tmp_path):
    vendor = serve("openai-responses").script(recorded(SEARCHES["openai-responses"].format("")))
    async with SQLiteIndex(tmp_path / "index.db") as index:
        await index.add([Document("hills", "The tallest mountain here is a hill.")])
        filters = [text_filter("mountain", "peak")]
        agent = Agent(
            vendor.client(), tools=[WebSearch()], context_providers=[RagProvider(index)], chat_middleware=filters
        )
        response = await agent.run("The tallest mountain?")
    assert "tallest peak" in response.text
    assert [type(source) for source in response.sources] == [Hit, Citation]
    assert response.messages[0].citations == (response.sources[1],)


async def test_texts_around_a_hosted_tool_are_paragraphs_but_those_around_a_citation_are_not(serve, ask):
    vendor = serve("anthropic").script(recorded("anthropic.anthropic.stream-search-citations.json"))
    response = await ask(Agent(vendor.client(), tools=[WebSearch()]), "hi")
    glued = load("anthropic.anthropic.stream-search-citations.json")["expect"]["text"]
    before = next(part.text for part in response.messages[0].parts if part.text)
    assert response.text == f"{before}\n\n{glued.removeprefix(before)}"


async def test_geminis_texts_around_its_code_are_paragraphs(serve, ask):
    code = {"executableCode": {"language": "PYTHON", "code": "1 + 1"}}
    parts = [{"text": "I will add."}, code, {"codeExecutionResult": {"outcome": "OUTCOME_OK"}}, {"text": "It is 2."}]
    vendor = serve("gemini").script(
        whole({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}), "ok"
    )
    agent = Agent(vendor.client(), tools=[CodeInterpreter()])
    assert (await ask(agent, "hi", session="s")).text == "I will add.\n\nIt is 2."
    await agent.run("More.", session="s")
    assert vendor.sent_messages[1]["parts"] == parts


async def test_structured_output_may_follow_a_search(serve, ask):
    class Height(BaseModel):
        metres: int

    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    blocks = [{"type": "text", "text": "I will look."}, use, found, {"type": "text", "text": '{"metres": 2469}'}]
    vendor = serve("anthropic").script(whole({"content": blocks, "stop_reason": "end_turn"}))
    response = await ask(Agent(vendor.client(), tools=[WebSearch()]), "hi", output_type=Height)
    assert response.output == Height(metres=2469)


@pytest.mark.parametrize(("expiry", "expected"), [("2999-01-01T00:00:00Z", "box"), ("2020-01-01T00:00:00Z", None)])
async def test_anthropics_sandbox_is_used_again_while_it_lasts(serve, expiry, expected):
    body = json.loads(load("anthropic.anthropic.code-replayed-cache-write.json")["body"])
    vendor = serve("anthropic").script(whole(body | {"container": {"id": "box", "expires_at": expiry}}), "ok")
    agent = Agent(vendor.client(), tools=[CodeInterpreter()])
    for words in ("hi", "More."):
        await agent.run(words, session="s")
    assert vendor.requests[-1].get("container") == expected


async def test_a_session_outlives_openais_sandbox(serve):
    made = recorded("openai-responses.openai.code-file-citation.json")
    vendor = serve("openai-responses").script(made, failure(400, "Container is expired."), "ok")
    agent = Agent(vendor.client(), tools=[CodeInterpreter()])
    first = await agent.run("Plot.", session="s")
    assert {(source.url, source.title[-4:]) for source in first.sources} == {(None, ".png")}
    assert (await agent.run("More.", session="s")).text == "ok"
    assert "code_interpreter_call" not in json.dumps(vendor.sent_messages)


@pytest.mark.parametrize("kind", ["team", "tool", "workflow"])
async def test_the_citations_of_an_inner_agent_are_sources_of_the_run(serve, ask, kind):
    async def research(flow, topic):
        return (await flow.run(searcher, topic)).text

    name = SEARCHES["anthropic"].format("")
    vendor = serve("anthropic")
    searcher = Agent(vendor.client(), name="searcher", tools=[WebSearch()])
    if kind == "tool":
        vendor.script(Answer(calls=[("a", "searcher", dict.fromkeys(searcher.as_tool().parameters["required"], "hi"))]))
    outer = {
        "team": Team([searcher, Agent(vendor.client(), name="other")]),
        "tool": Agent(vendor.client(), tools=[searcher.as_tool()]),
        "workflow": Workflow(research),
    }
    vendor.script(recorded(name), "ok")
    response = await ask(outer[kind], "hi", session="s")
    assert sorted({source.url for source in response.sources}) == load(name)["expect"]["cited_urls"]


async def test_a_stream_tells_of_the_citations(serve):
    vendor = serve("gemini").script(recorded(SEARCHES["gemini"].format("stream-")))
    async with Agent(vendor.client(), tools=[WebSearch()]).stream("hi") as stream:
        parts = [update.part async for update in stream]
    assert parts[-1] == Text("", citations=tuple(stream.response.sources))
    assert len(parts[-1].citations) == 5


async def test_compaction_counts_the_results_of_a_search(serve):
    """They took some 8,000 tokens, and the answer's text 500."""
    vendor = serve("anthropic").script(recorded(SEARCHES["anthropic"].format("")), "ok")
    providers = [InMemoryHistoryProvider(), Compaction(4000, client=ScriptedClient("It was sunny."))]
    agent = Agent(vendor.client(), tools=[WebSearch()], context_providers=providers)
    for words in ("hi", "More."):
        await agent.run(words, session="s")
    assert "encrypted_content" not in vendor.sent
