"""The official conformance suite against both sides. Each scenario passes, or the manual says why it does not apply."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from agent_pipeline import ToolError
from agent_providers.mcp import MCPToolServer
from tests.support.outside import ROOT, program
from tests.support.peers.hosting import hosted
from tests.support.peers.mcp_conformance import act_as_client, served_tools

# The suite starts a program for each scenario. This one hands the work to the test's process, which saves the imports.
FORWARDER = """
import json, os, sys, urllib.request
given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
task = [sys.argv[2], os.environ["MCP_CONFORMANCE_SCENARIO"], given]
urllib.request.urlopen(sys.argv[1], json.dumps(task).encode())
"""


async def suite(*arguments):
    command = [program("conformance"), *map(str, arguments)]
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return (await process.communicate())[0].decode()


async def scenarios(side):
    names = set(re.findall(r"^  - (\S+)", await suite("list", f"--{side}"), re.MULTILINE))
    assert len(names) > 20, "The suite did not start."
    return names


def passed_in(folder):
    """A scenario passes if it has checked something, with no failure and no warning."""
    passed = set()
    for path in folder.rglob("checks.json"):
        statuses = {check["status"] for check in json.loads(path.read_text())}
        if "SUCCESS" in statuses and not statuses & {"FAILURE", "WARNING"}:
            passed.add(re.sub(r"-\d{4}-\d\d-\d\dT.*", "", path.parent.relative_to(folder).as_posix()))
    return passed


def excused(side):
    section = (ROOT / "docs/mcp-conformance.md").read_text().partition(f"## The {side}")[2].partition("\n## ")[0]
    return {
        name for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE) for name in re.findall("`(.*?)`", cell)
    }


async def test_the_server(tmp_path):
    async with MCPToolServer(served_tools()).listen() as url:
        await suite("server", "--url", url, "--suite", "all", "--output-dir", tmp_path)
    passed = {name.removeprefix("server-") for name in passed_in(tmp_path)}
    assert await scenarios("server") - passed == excused("server")


@pytest.mark.timeout(300)
async def test_the_client(tmp_path):
    async def act(request):
        try:
            async with one_at_a_time:
                await act_as_client(*await request.json())
        except ToolError as error:  # Some scenarios want the client to give up. Their checks decide.
            print((await request.json())[1], error)
        return PlainTextResponse("")

    one_at_a_time = asyncio.Lock()  # The suite starts them all at once, and the SDK's logins would time out.
    (tmp_path / "forward.py").write_text(FORWARDER)
    async with hosted(Starlette(routes=[Route("/", act, methods=["POST"])])) as url:
        command = ["client", "--command", f"{sys.executable} -S {tmp_path / 'forward.py'} {url}", "--timeout", 240_000]
        await suite(*command, "--suite", "all", "--output-dir", tmp_path)
        for _ in range(3):  # This scenario allows a delay of 200 ms, which a busy machine can miss.
            if "sse-retry" not in passed_in(tmp_path):
                await suite(*command, "--scenario", "sse-retry", "--output-dir", tmp_path)
    assert await scenarios("client") - passed_in(tmp_path) == excused("client")
