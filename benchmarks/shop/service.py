"""One HTTP service as both the model and the shop. It remembers all that it is told, to judge the runs by."""

import asyncio
import json
import random
from collections import defaultdict
from uuid import uuid4

from aiohttp import web

PLAN = [["charge"], ["reserve", "charge"], ["reserve"], ["charge"]]
CALLS = sum(map(len, PLAN))


class Service:
    """`charge` takes effect on every request, and `reserve` once per idempotency key."""

    def __init__(self, seed, longest_delay):
        self.effects = defaultdict(list)  # By order and item.
        self.shown_steps = defaultdict(set)  # By order: the calls and results that the model was shown as done.
        self.repeated_requests = 0
        self._random = random.Random(seed)
        self._longest_delay = longest_delay

    async def __aenter__(self):
        app = web.Application()
        app.add_routes([web.post("/v1/chat/completions", self._answer), web.post("/{action}", self._act)])
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exc_info):
        await self._runner.cleanup()

    async def _act(self, request):
        effects, key = self.effects[request.query["order"], request.query["item"]], request.headers["Idempotency-Key"]
        if request.match_info["action"] == "reserve" and key in effects:
            self.repeated_requests += 1
        else:
            effects.append(key)
        await self._take_time()
        return web.Response(text=f"receipt {key}")

    async def _answer(self, request):
        """Go by the plan. A turn that history has lost is asked for again, under new ids, as a model would."""
        try:
            messages = (await request.json())["messages"]
        except ConnectionError:  # The worker was killed while it sent them.
            raise web.HTTPBadRequest from None
        order = messages[0]["content"]
        self.shown_steps[order] |= {(m["tool_call_id"], m["content"]) for m in messages if m["role"] == "tool"}
        turn = sum(message["role"] == "assistant" for message in messages)
        calls = [
            {
                "id": uuid4().hex,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps({"item": f"{turn}.{n}"})},
            }
            for n, name in enumerate(PLAN[turn] if turn < len(PLAN) else ())
        ]
        await self._take_time()
        message = {"role": "assistant", "content": None if calls else f"{order} is done", "tool_calls": calls or None}
        return web.json_response(
            {"choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}]}
        )

    async def _take_time(self):
        await asyncio.sleep(self._random.uniform(0, self._longest_delay))
