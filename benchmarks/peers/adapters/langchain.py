from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI

from ..scenario import API_KEY, INSTRUCTIONS, MODEL


class Adapter:
    def __init__(self, base_url: str, tools: list[Callable[..., Any]]) -> None:
        model = ChatOpenAI(model=MODEL, base_url=base_url, api_key=API_KEY, use_responses_api=False)
        self.agent = create_agent(model, tools, system_prompt=INSTRUCTIONS)

    def history(self, pairs: Sequence[tuple[str, str]]) -> list[Any]:
        return [(HumanMessage if role == "user" else AIMessage)(text) for role, text in pairs]

    async def run(self, prompt: str, history: Sequence[Any] = ()) -> str:
        return (await self.agent.ainvoke({"messages": [*history, HumanMessage(prompt)]}))["messages"][-1].content

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        async for chunk, _ in self.agent.astream({"messages": [HumanMessage(prompt)]}, stream_mode="messages"):
            yield chunk.content
