from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from ..scenario import API_KEY, INSTRUCTIONS, MODEL


class Adapter:
    def __init__(self, base_url: str, tools: list[Callable[..., Any]]) -> None:
        model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=base_url, api_key=API_KEY))
        self.agent = Agent(model, instructions=INSTRUCTIONS, tools=tools)

    def history(self, pairs: Sequence[tuple[str, str]]) -> list[Any]:
        return [
            ModelRequest([UserPromptPart(text)]) if role == "user" else ModelResponse([TextPart(text)])
            for role, text in pairs
        ]

    async def run(self, prompt: str, history: Sequence[Any] = ()) -> str:
        return (await self.agent.run(prompt, message_history=history or None)).output

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        async with self.agent.run_stream(prompt) as result:
            async for text in result.stream_text(delta=True, debounce_by=None):
                yield text
