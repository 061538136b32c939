"""Plays the recorded traffic of real services to our clients."""

import itertools
import json
from base64 import b64decode
from urllib.parse import unquote

import httpx

from agent_pipeline import ChatContext, Message, ToolResult, tool
from tests.support.outside import shared, shared_names
from tests.support.vendors import APIS

FOLDERS = {
    name: folder for folder in ("provider-traffic", "provider-traffic-more") for name in shared_names(folder, "*.json")
}
NAMES = list(FOLDERS)
# What ends a turn that a recording leaves paused.
CLOSING = {"content_type": "application/json", "status": 200, "body": '{"content": [], "stop_reason": "end_turn"}'}


def load(name):
    recording = json.loads(shared(f"{FOLDERS.get(name, 'provider-traffic')}/{name}").read_text(encoding="utf-8"))
    return recording | {"api": "vertex-gemini"} if name.startswith("gemini.vertex") else recording


def body_of(recording):
    return b64decode(recording["body_base64"]) if "body_base64" in recording else recording["body"].encode()


class Replay:
    """A transport and not a socket, since that would join the pieces again. `then` goes on with a paused turn."""

    def __init__(self, recording, cuts=(), then=CLOSING):
        self.recording, self.cuts, self.then, self.requests = recording, cuts, then, []
        self.api = APIS[recording["api"]]
        http_client = httpx.AsyncClient(transport=httpx.MockTransport(self.answer))
        settings = {"api_key": "key", "base_url": "http://127.0.0.1", "http_client": http_client, "max_retries": 0}
        model = unquote(recording["path"].split("/")[2]) if recording["api"] == "bedrock" else "test"
        self.client = self.api.make(model, **settings)

    def answer(self, request):
        async def pieces(body):
            for start, end in itertools.pairwise([0, *self.cuts, len(body)]):
                yield body[start:end]

        self.requests.append(json.loads(request.content))
        self.path = request.url.raw_path.decode()
        is_paused = self.requests[-1][self.api.messages][-1].get("role") == "assistant"
        recording = self.then if is_paused else self.recording
        headers = {"content-type": recording["content_type"]}
        return httpx.Response(recording["status"], headers=headers, content=pieces(body_of(recording)))

    async def respond(self, *messages, tools=()):
        self.updates = []

        async def emit(update):
            self.updates.append(update.part)

        ctx = ChatContext(messages, tools=tools, emit=emit if self.recording["stream"] else None)
        return await self.client.get_response(ctx)

    async def sent_back(self):
        """What follows the question in the next request."""
        response = await self.respond("hi")
        results = [Message("tool", ToolResult(call.id, "result")) for call in response.tool_calls]
        count = len(self.requests)
        await self.respond("hi", *response.messages, *results or ["more"], tools=[tool(lambda: "", name="look")])
        del self.requests[count + 1 :]
        return self.requests[-1][self.api.messages][1:]
