"""An agent gets its tools from the URL of a document."""

import asyncio

from lights import LightService

from agent_pipeline import Agent
from openapi_plugins import OpenAPIPlugin


async def main() -> None:
    with LightService() as service:
        lights = await OpenAPIPlugin.load(service.document_url, name="lights", timeout=10)
        agent = Agent("openai:gpt-6.2-sol", tools=[lights])
        print((await agent.run("Turn on light 3.")).text)
        print(service.lights[3])


asyncio.run(main())
