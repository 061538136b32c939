"""An agent carries out a request on the Light API, which it knows only from its OpenAPI document."""

import argparse
import asyncio
import sys

import httpx
from lights import LightService

from agent_pipeline import Agent, AgentError, ToolCall
from openapi_plugins import OpenAPIPlugin


async def show(response: httpx.Response) -> None:
    request = response.request
    await response.aread()
    result = response.text if "json" in response.headers["content-type"] else f"({len(response.content)} bytes)"
    print(f"> {request.method} {request.url} {request.content.decode()}".rstrip())
    print(f"< {response.status_code} {result}", flush=True)


async def main(request: str, model: str) -> None:
    with LightService() as service:
        async with httpx.AsyncClient(event_hooks={"response": [show]}, trust_env=False) as http:
            lights = await OpenAPIPlugin.load(service.document_url, name="lights", http_client=http)
            print(f"\nAsking {model.removesuffix(':')}: {request}\n", flush=True)
            agent = Agent(model, instructions="You look after the lights.", tools=[lights])
            async with agent, agent.stream(request) as stream:
                in_line = False
                async for update in stream:
                    print("\n" if in_line and isinstance(update.part, ToolCall) else update.text, end="", flush=True)
                    in_line = bool(update.text)
            print()


parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__, allow_abbrev=False)
parser.add_argument("request", nargs="?", default="Turn off light 3", help="default: %(default)s")
parser.add_argument("--model", default="local:", help="such as openai:gpt-6.2-sol; by default, a model in this process")
try:
    asyncio.run(main(**vars(parser.parse_args())))
except (AgentError, ValueError) as error:
    sys.exit(f"Error: {error}")
except KeyboardInterrupt:
    sys.exit(130)
