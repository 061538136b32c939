"""Serve an agent over A2A, and talk to it as to any other agent."""

import asyncio

from agent_pipeline import Agent
from agent_providers.a2a import A2AAgent, A2AServer


async def main() -> None:
    poet = Agent(client="openai:gpt-6.2-sol", name="poet", description="Writes short poems.")
    async with A2AServer(poet).listen() as url, A2AAgent(url) as remote:
        print((await remote.get_card()).description)
        for request in ("A haiku about rain, please.", "Now make it about snow."):
            response = await remote.run(request, session="poems")
            print(response.text)


asyncio.run(main())
