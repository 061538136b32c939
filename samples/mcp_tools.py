"""Give an agent the tools of an MCP server, here the one in mcp_server.py."""

import asyncio
import sys
from pathlib import Path

from agent_pipeline import Agent
from agent_providers.mcp import MCPTools


async def main() -> None:
    async with MCPTools.stdio(sys.executable, [Path(__file__).with_name("mcp_server.py")]) as words:
        agent = Agent(client="openai:gpt-6.2-sol", tools=[words])
        response = await agent.run("How many words has 'to be or not to be'?")
        print(response.text)


asyncio.run(main())
