"""What other processes do to a shared store in the tests."""

import asyncio
import os
import resource
import signal
import sys
from pathlib import Path

from agent_pipeline import Agent, SessionError, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.stores import open_store

REFUSED = 3


def _exit_with(work):
    try:
        asyncio.run(work)
    except SessionError:
        sys.exit(REFUSED)


def count_messages(address, turns):
    """Each answer is the number of messages that the model was shown."""
    agent = Agent(
        ScriptedClient(lambda ctx: str(len(ctx.messages)), repeat=True), context_providers=[open_store(address)]
    )
    for _ in range(turns):
        agent.run_sync("count", session="s")


def paying_agent(address, ledger, *replies):
    @tool(requires_approval=True)
    def pay() -> None:
        with Path(ledger).open("a") as file:
            file.write("paid\n")

    return Agent(ScriptedClient(*replies), tools=[pay], context_providers=[open_store(address)])


def approve(address, ledger, call_id):
    _exit_with(paying_agent(address, ledger, "done").resume("s", {call_id: True}))


def stall_in_a_tool(address):
    async def stall() -> str:
        os.kill(os.getpid(), signal.SIGSTOP)
        return "late result"

    client = ScriptedClient(ToolCall("1", "stall", {}), "late answer")
    _exit_with(Agent(client, tools=[stall], context_providers=[open_store(address, lease=0.5)]).run("go", session="s"))


def fill_the_file(address):
    """A limit on the size of files stands in for a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    agent = Agent(ScriptedClient("x" * 20_000, repeat=True), context_providers=[open_store(address)])

    try:
        for turn in range(100):
            agent.run_sync(str(turn), session="s")
            print("saved")
    except SessionError as error:
        print(error)
