from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIChat

from ..scenario import API_KEY, INSTRUCTIONS, MODEL


class Adapter:
    def __init__(self, base_url: str, tools: list[Callable[..., Any]]) -> None:
        model = OpenAIChat(id=MODEL, base_url=base_url, api_key=API_KEY)
        self.agent = Agent(model=model, instructions=INSTRUCTIONS, tools=tools, telemetry=False)

    def history(self, pairs: Sequence[tuple[str, str]]) -> list[Any]:
        return [Message(role=role, content=text) for role, text in pairs]

    async def run(self, prompt: str, history: Sequence[Any] = ()) -> str:
        given = [*history, Message(role="user", content=prompt)] if history else prompt
        return (await self.agent.arun(given, stream=False)).content

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        async for event in self.agent.arun(prompt, stream=True):
            if event.event == "RunContent":
                yield event.content
