"""A stand-in for Copilot Studio, after what its SDK sends and reads. The real service cannot be reached in tests."""

import json
from collections import deque
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from tests.support.peers.hosting import hosted


def message(text, **fields):
    return {"type": "message", "text": text, **fields}


def typing(text, **channel_data):
    return {"type": "typing", "text": text, "channelData": {"streamType": "streaming", **channel_data}}


class Studio:
    """A reply is a `Response`, or a list of activities and of async functions to await between them."""

    def __init__(self):
        self.replies = deque()
        self.activities, self.tokens = [], []
        self.conversations = 0

    async def start(self, request):
        self.conversations += 1
        self.tokens.append(request.headers["authorization"])
        return self._stream([message("Hello, I am the greeting.")], f"c{self.conversations}")

    async def turn(self, request):
        activity = (await request.json())["activity"]
        assert activity["conversation"]["id"] == request.path_params["id"]
        self.activities.append(activity)
        self.tokens.append(request.headers["authorization"])
        reply = self.replies.popleft() if self.replies else [message(f"You said: {activity['text']}")]
        return reply if isinstance(reply, Response) else self._stream(reply, request.path_params["id"])

    def _stream(self, steps, id):
        async def events():
            for step in steps:
                if callable(step):
                    await step()
                else:
                    yield f"event: activity\r\ndata: {json.dumps(step | {'conversation': {'id': id}})}\r\n\r\n"
            yield "event: end\r\ndata: end\r\n\r\n"

        return StreamingResponse(events(), media_type="text/event-stream", headers={"x-ms-conversationid": id})


@asynccontextmanager
async def studio_peer():
    studio = Studio()
    routes = [
        Route("/bots/test/conversations", studio.start, methods=["POST"]),
        Route("/bots/test/conversations/{id}", studio.turn, methods=["POST"]),
    ]
    async with hosted(Starlette(routes=routes)) as url:
        studio.url = f"{url}/bots/test"
        yield studio
