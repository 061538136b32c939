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

    def keep_conversations_in(self, folder: str) -> None:
        from agno.db.sqlite import SqliteDb

        # By default, the model would read only the last three runs.
        history = {
            "db": SqliteDb(db_file=f"{folder}/history.db"),
            "add_history_to_context": True,
            "num_history_runs": 1000,
        }
        self.agent = Agent(
            model=self.agent.model, instructions=INSTRUCTIONS, tools=self.agent.tools, telemetry=False, **history
        )

    async def chat(self, prompt: str, session: str) -> str:
        return (await self.agent.arun(prompt, session_id=session, stream=False)).content
