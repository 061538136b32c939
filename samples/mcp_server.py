"""Serve a function to any MCP client, over stdio."""

import asyncio

from agent_providers.mcp import MCPToolServer


def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


asyncio.run(MCPToolServer([count_words], name="words").serve_stdio())
