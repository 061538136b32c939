"""Offers a few operations of a large API: python tool_search.py openapi.json "Who starred in Alien?"."""

import asyncio
import sys

from agent_pipeline import Agent, ToolSearch
from openapi_plugins import OpenAPIPlugin


async def main(document: str, request: str) -> None:
    async with await OpenAPIPlugin.load(document, name="api") as plugin:
        search = ToolSearch(plugin)  # Add embedder=LocalEmbedder() to search by meaning too.
        print("On offer:", *[tool.name for tool in await search.find(request)])
        response = await Agent("openai:gpt-6.2-sol", context_providers=[search]).run(request)
        print(response.text)


if len(sys.argv) != 3:
    sys.exit(__doc__)
asyncio.run(main(*sys.argv[1:]))
