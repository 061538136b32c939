"""Importing this makes the imports that a run would make on first use, for processes that are forked afterwards."""

import agent_providers.postgres  # noqa: F401
from agent_pipeline import Agent, SQLiteHistoryProvider, ToolCall  # noqa: F401
from agent_pipeline.testing import ScriptedClient


async def echo(text: str) -> str:
    """Say it again."""
    return text


Agent(ScriptedClient(ToolCall("1", "echo", {"text": "hi"}), "done"), tools=[echo]).run_sync("hi", session="s")
