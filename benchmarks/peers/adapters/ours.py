from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from agent_pipeline import Agent, Message
from agent_providers.openai import OpenAIChatClient

from ..scenario import API_KEY, INSTRUCTIONS, MODEL


class Adapter:
    def __init__(self, base_url: str, tools: list[Callable[..., Any]]) -> None:
        client = OpenAIChatClient(MODEL, base_url=base_url, api_key=API_KEY)
        self.agent = Agent(client=client, instructions=INSTRUCTIONS, tools=tools)

    def history(self, pairs: Sequence[tuple[str, str]]) -> list[Any]:
        return [Message(role, text) for role, text in pairs]

    async def run(self, prompt: str, history: Sequence[Any] = ()) -> str:
        return (await self.agent.run([*history, Message("user", prompt)])).text

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        async with self.agent.stream(prompt) as stream:
            async for update in stream:
                yield update.text

    def keep_conversations_in(self, folder: str) -> None:
        from agent_pipeline import SQLiteHistoryProvider

        self.agent.context_providers = [SQLiteHistoryProvider(f"{folder}/history.db")]

    async def chat(self, prompt: str, session: str) -> str:
        return (await self.agent.run(prompt, session=session)).text
