"""The pool of connections in a forked process, and under more runs than it may have connections."""

import resource
import threading
import time

from tests.support.outside import ROOT
from tests.support.programs import run_python

FORK = """
import asyncio, gc, os, sys
from agent_pipeline import Agent
from agent_providers.mcp import MCPTools

agent, loop = Agent("openai:test"), asyncio.new_event_loop()
tools = loop.run_until_complete(MCPTools.stdio(sys.executable, [sys.argv[1]]).__aenter__())

async def work(name):
    async with asyncio.timeout(30):
        print((await agent.run(name)).text, await tools.tool("pid").invoke({}), flush=True)

loop.run_until_complete(work("before"))
if not (child := os.fork()):
    asyncio.run(work("child"))
    del agent, tools
    gc.collect()
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
loop.run_until_complete(work("after"))
loop.run_until_complete(tools.__aexit__(None, None, None))
"""
CROWD = """
import asyncio, resource, sys
import httpx
from agent_pipeline import Agent
from agent_providers.openai import OpenAIChatClient

files, runs = map(int, sys.argv[1:])
resource.setrlimit(resource.RLIMIT_NOFILE, (files, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

async def main():
    agent = Agent(OpenAIChatClient("test", max_retries=0, timeout=httpx.Timeout(60, connect=1 if files < 100 else 30)))
    print(sum(response.text == "ok" for response in await asyncio.gather(*[agent.run("Hi") for _ in range(runs)])))

asyncio.run(main())
"""


def test_a_child_has_its_own_connections_and_leaves_those_of_its_parent_open(model):
    model.always = lambda request: request["messages"][-1]["content"]
    output = run_python("-c", FORK, ROOT / "tests/support/peers/mcp_server.py", model=model)
    names, servers = zip(*map(str.split, output.splitlines()), strict=True)
    assert names == ("before", "child", "after")
    assert servers[0] == servers[2] != servers[1]


def test_over_a_thousand_runs_are_served_at_once(model):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    everyone = threading.Barrier(1100, timeout=60)
    model.always = lambda _: (everyone.wait(), "ok")[1]
    assert run_python("-c", CROWD, 4096, 1100, model=model) == "1100\n"


def test_runs_wait_for_a_connection_longer_than_connecting_may_take(model):
    model.always = lambda _: time.sleep(0.7) or "ok"
    assert run_python("-c", CROWD, 64, 150, model=model) == "150\n"
