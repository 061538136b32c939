"""Agents for the tests of state and questions, which other processes must be able to build too."""

import asyncio
import os
import random
import signal

from agent_pipeline import Agent, Answer, SessionError, ToolCall, ToolContext, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.stores import open_store


def calling(*calls):
    """A model that makes the calls, and then answers with their results."""

    def reply(ctx):
        if ctx.messages[-1].role != "tool":
            return list(calls)
        start = max(index for index, message in enumerate(ctx.messages) if message.role == "assistant")
        return " ".join(result.text for message in ctx.messages[start:] for result in message.tool_results)

    return ScriptedClient(reply, repeat=True)


def counter(address, kill_after=None):
    """100 parallel calls add their number to one list. The process dies once `kill_after` of them have returned."""
    returned = []

    @tool(idempotent=True)
    async def add(number: int, context: ToolContext) -> str:
        context.state.update("numbers", lambda numbers: [*numbers, number], default=[])
        await asyncio.sleep(random.Random(number).random() / 5)
        returned.append(number)
        if len(returned) == kill_after:
            os.kill(os.getpid(), signal.SIGKILL)
        return "ok"

    calls = [ToolCall(f"c{number}", "add", {"number": number}) for number in range(100)]
    return Agent(calling(*calls), tools=[add], context_providers=[open_store(address)])


def count_until_killed(address, streamed):
    async def main():
        agent = counter(address, kill_after=70)
        if not streamed:
            await agent.run("count", session="s")
        async with agent.stream("count", session="s") as stream:
            [update async for update in stream]

    asyncio.run(main())


@tool(external=True)
def square(number: int) -> int:
    """Ask for the square of a number."""


def questioner(address):
    """100 questions: 20 of its own, 20 in each of two agents, and 20 in the agent within each of those."""

    def asks(first):
        return [ToolCall(f"q{n}", "square", {"number": first + n}) for n in range(20)]

    def within(name, first, *agents):
        calls = [ToolCall(agent.name, agent.name, {"input": "go"}) for agent in agents]
        return {
            "client": calling(*asks(first), *calls),
            "name": name,
            "tools": [square, *[a.as_tool() for a in agents]],
        }

    left = Agent(**within("left", 20, Agent(**within("deep", 40))))
    right = Agent(**within("right", 60, Agent(**within("deep", 80))))
    return Agent(**within("top", 0, left, right), context_providers=[open_store(address)])


def answer_questions(address, seed, accepted):
    """Answers a few of the open questions at a time, in competition with other processes."""

    async def main():
        agent, chance = questioner(address), random.Random(seed)
        while pending := await agent.pending("s"):
            chosen = chance.sample(pending, min(len(pending), 7))
            try:
                await agent.resume("s", {call.id: Answer(call.arguments["number"] ** 2) for call in chosen})
            except SessionError:
                continue
            accepted.put([call.arguments["number"] for call in chosen])

    asyncio.run(main())
