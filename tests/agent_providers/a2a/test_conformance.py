"""What the specification asks of a server, on the wire: ours must answer as a bare server on the SDK does."""

import json
import re
from uuid import uuid4

import httpx
import pytest
from a2a import types
from a2a.helpers import new_text_part as text
from google.protobuf.json_format import ParseDict

from agent_pipeline import Agent, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from agent_providers.a2a import A2AServer
from tests.support.peers.a2a_server import a2a_peer

CARD = "/.well-known/agent-card.json"


async def work(context, task):
    await task.start_work()
    if context.get_user_input() == "ask":
        return await task.requires_input(task.new_agent_message([text("Who?")]))
    await task.add_artifact([text("ok")], last_chunk=True)
    return await task.complete()


@pytest.fixture(scope="module")
async def servers():
    @tool(external=True)
    def who() -> str: ...

    model = ScriptedClient(
        lambda ctx: ToolCall("1", "who", {}) if ctx.messages[-1].text == "ask" else "ok", repeat=True
    )
    async with (
        A2AServer(Agent(model, tools=[who])).listen() as url,
        a2a_peer(work) as peer,
        httpx.AsyncClient(base_url=url, headers={"A2A-Version": "1.0"}) as ours,
        httpx.AsyncClient(base_url=peer.url, headers={"A2A-Version": "1.0"}) as bare,
    ):
        yield ours, bare


def saying(words="hi", configuration=None, **fields):
    message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": [{"text": words}], **fields}
    return {"message": message} | ({"configuration": configuration} if configuration else {})


async def call(http, method, params, **options):
    """The answer, or a stream's answers."""
    response = await http.post("/", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, **options)
    if "event-stream" in response.headers["content-type"]:
        return [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:")]
    return [response.json()]


def gist(answer):
    if error := answer.get("error"):
        return error["code"], [detail.get("reason") for detail in error.get("data", ()) if isinstance(detail, dict)]
    result = answer["result"]
    if "tasks" in result:
        return sorted(result), [(task["status"]["state"], "artifacts" in task) for task in result["tasks"]]
    task = result.get("task") or result.get("statusUpdate") or result
    return task.get("status", {}).get("state"), bool(task.get("history")), bool(task.get("artifacts"))


# Each takes a completed task and one that waits for input.
REQUESTS = {
    "send": lambda done, asking: ("SendMessage", saying()),
    "unknown fields": lambda done, asking: ("SendMessage", saying(unheardOf=1) | {"extra": 2}),
    "own context": lambda done, asking: ("SendMessage", saying(contextId=str(uuid4()))),
    "no history": lambda done, asking: ("SendMessage", saying(configuration={"historyLength": 0})),
    "not blocking": lambda done, asking: ("SendMessage", saying(configuration={"returnImmediately": True})),
    "blocks until it asks": lambda done, asking: ("SendMessage", saying("ask")),
    "reply": lambda done, asking: ("SendMessage", saying(taskId=asking["id"])),
    "reply in another context": lambda done, asking: ("SendMessage", saying(taskId=asking["id"], contextId="other")),
    "reply to an ended task": lambda done, asking: ("SendMessage", saying(taskId=done["id"])),
    "reply to no task": lambda done, asking: ("SendMessage", saying(taskId="none")),
    "odd media type": lambda done, asking: ("SendMessage", saying(parts=[{"raw": "YQ==", "mediaType": "x/odd"}])),
    "data": lambda done, asking: ("SendMessage", saying(parts=[{"data": {"order": 7}}])),
    "wrong content type": lambda done, asking: ("SendMessage", saying(), {"content-type": "text/plain"}),
    "unknown extensions": lambda done, asking: ("SendMessage", saying(), {"A2A-Extensions": "urn:a:1,urn:a:2"}),
    "terse reply": lambda done, asking: ("SendMessage", saying("hi", {"historyLength": 0}, taskId=asking["id"])),
    "set up push": lambda done, asking: ("CreateTaskPushNotificationConfig", {"taskId": done["id"], "url": "x"}),
    "no parts": lambda done, asking: ("SendMessage", saying(parts=[])),
    "no message": lambda done, asking: ("SendMessage", {}),
    "stream": lambda done, asking: ("SendStreamingMessage", saying()),
    "stream a reply": lambda done, asking: ("SendStreamingMessage", saying(taskId=asking["id"])),
    "get": lambda done, asking: ("GetTask", {"id": done["id"]}),
    "get without history": lambda done, asking: ("GetTask", {"id": done["id"], "historyLength": 0}),
    "get in snake case": lambda done, asking: ("GetTask", {"id": done["id"], "history_length": 0}),
    "get no task": lambda done, asking: ("GetTask", {"id": "none"}),
    "list": lambda done, asking: ("ListTasks", {"contextId": done["contextId"], "pageSize": 2}),
    "list artifacts": lambda done, asking: ("ListTasks", {"contextId": done["contextId"], "includeArtifacts": True}),
    "list no context": lambda done, asking: ("ListTasks", {"contextId": "none"}),
    "list a bad size": lambda done, asking: ("ListTasks", {"pageSize": -1}),
    "cancel": lambda done, asking: ("CancelTask", {"id": asking["id"]}),
    "cancel an ended task": lambda done, asking: ("CancelTask", {"id": done["id"]}),
    "cancel no task": lambda done, asking: ("CancelTask", {"id": "none"}),
    "subscribe to an ended task": lambda done, asking: ("SubscribeToTask", {"id": done["id"]}),
    "subscribe to no task": lambda done, asking: ("SubscribeToTask", {"id": "none"}),
    "push": lambda done, asking: ("ListTaskPushNotificationConfigs", {"taskId": done["id"]}),
    "extended card": lambda done, asking: ("GetExtendedAgentCard", {}),
    "unknown method": lambda done, asking: ("Dance", {}),
    "unknown version": lambda done, asking: ("SendMessage", saying(), {"A2A-Version": "99.0"}),
}


@pytest.mark.parametrize("make", REQUESTS.values(), ids=REQUESTS)
async def test_a_request_is_answered_as_by_the_bare_sdk(servers, make):
    outcomes = []
    for http in servers:
        tasks = [(await call(http, "SendMessage", saying(words)))[0]["result"]["task"] for words in ("hi", "ask")]
        method, params, *headers = make(*tasks)
        answers = await call(http, method, params, headers=headers[0] if headers else None)
        outcomes.append(list(dict.fromkeys(str(gist(answer)) for answer in answers)))
    assert outcomes[0] == outcomes[1]


async def test_a_task_fits_the_schema_and_has_no_name_in_snake_case(servers):
    [answer] = await call(servers[0], "SendMessage", saying())
    assert ParseDict(answer["result"], types.SendMessageResponse()).task.metadata
    assert not re.findall(r'"[a-z]+(?:_[a-z]+)+":', json.dumps(answer))


async def test_the_card_can_be_cached(servers):
    response = await servers[0].get(CARD)
    assert "max-age" in response.headers["cache-control"]
    assert (await servers[0].get(CARD, headers={"if-none-match": response.headers["etag"]})).status_code == 304
