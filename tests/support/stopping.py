"""A seeded errand that can be stopped at any of its moments: around each write, model call and effect.

What happens is logged to a file, which outlasts a kill.
"""

import asyncio
import json
import os
import random
import signal
from pathlib import Path

from agent_pipeline import Agent, HistoryProvider, ToolCall, ToolContext, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.stores import open_store


class Stopped(Exception):
    pass


class Errand(HistoryProvider):
    """Stands between the agent and its store, to count the moments there too."""

    def __init__(self, store, session, log, seed, stop_at=None, how=None):
        self.store, self.session, self.log = store, session, Path(log)
        self.stop_at, self.how, self.moments = stop_at, how, 0
        names = ["pay", "pay", "look", "look", "wire", "forbidden", "clerk"]
        random.Random(seed).shuffle(names)
        calls = [ToolCall(f"c{n}", name, {"input": f"{name} {n}"}) for n, name in enumerate(names)]
        self.plan = [calls[:3], calls[3:4], calls[4:]]

    def note(self, *event):
        with self.log.open("a") as file:
            file.write(json.dumps(event) + "\n")

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    async def moment(self):
        self.moments += 1
        if self.moments == self.stop_at:
            if self.how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.how == "exception":
                raise Stopped
            self.task.cancel()
            await asyncio.sleep(0)

    def lock(self, session):
        return self.store.lock(session)

    async def get_messages(self, session):
        return await self.store.get_messages(session)

    async def get_session(self, session):
        return await self.store.get_session(session)

    async def save_messages(self, session, messages):
        await self.moment()
        await self.store.save_messages(session, messages)
        for message in messages:
            self.note("saved", message.to_dict())
        await self.moment()

    async def save_state(self, session, state):
        await self.moment()
        await self.store.save_state(session, state)
        await self.moment()

    def agent(self):
        async def act(input: str, context: ToolContext) -> str:
            self.note("effect", input, context.idempotency_key)
            return "done"

        async def around(ctx, call_next):
            await self.moment()
            outcome = await call_next(ctx)
            await self.moment()
            return outcome

        def follow_plan(ctx):
            done = sum(bool(message.tool_calls) for message in ctx.messages)
            return self.plan[done] if done < len(self.plan) else "all done"

        def clerk_says(ctx):
            return "filed" if ctx.messages[-1].role == "tool" else ToolCall("x", "wire", {"input": "wire by clerk"})

        wire = tool(name="wire", requires_approval=True)(act)
        tools = [
            tool(name="pay")(act),
            tool(name="look", idempotent=True)(act),
            tool(name="forbidden", requires_approval=True, idempotent=True)(act),
            wire,
            Agent(ScriptedClient(clerk_says, repeat=True), name="clerk", tools=[wire]).as_tool(),
        ]
        self.client = ScriptedClient(follow_plan, repeat=True)
        return Agent(
            self.client, tools=tools, context_providers=[self], chat_middleware=[around], function_middleware=[around]
        )

    async def go(self, manner="answer"):
        """Take the errand to its end from wherever it is, approving all but the forbidden call."""
        self.task, agent = asyncio.current_task(), self.agent()
        if manner == "new message" or not (await self.store.get_session(self.session)).messages:
            response = await agent.run("go", session=self.session)
        else:
            response = await agent.resume(self.session)
        if response.pending and manner == "walk away":  # From the first question.
            response = await agent.run("go on", session=self.session)
        while response.pending:
            call = response.pending[0]
            if call.name != "forbidden":
                self.note("approved", call.arguments["input"])
            response = await agent.resume(self.session, {call.id: call.name != "forbidden"})
        return response


def go_until_killed(address, session, log, seed, stop_at):
    asyncio.run(Errand(open_store(address), session, log, seed, stop_at, "kill").go())
