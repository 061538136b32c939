from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from ..scenario import API_KEY, INSTRUCTIONS, MODEL

set_tracing_disabled(True)


class Adapter:
    def __init__(self, base_url: str, tools: list[Callable[..., Any]]) -> None:
        model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=base_url, api_key=API_KEY))
        self.agent = Agent("bench", instructions=INSTRUCTIONS, model=model, tools=[function_tool(t) for t in tools])

    def history(self, pairs: Sequence[tuple[str, str]]) -> list[Any]:
        return [{"role": role, "content": text} for role, text in pairs]

    async def run(self, prompt: str, history: Sequence[Any] = ()) -> str:
        return (await Runner.run(self.agent, [*history, {"role": "user", "content": prompt}])).final_output

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        async for event in Runner.run_streamed(self.agent, prompt).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                yield event.data.delta

    def keep_conversations_in(self, folder: str) -> None:
        self.path, self.sessions = f"{folder}/history.db", {}

    async def chat(self, prompt: str, session: str) -> str:
        if session not in self.sessions:
            self.sessions[session] = SQLiteSession(session, self.path)
        return (await Runner.run(self.agent, prompt, session=self.sessions[session])).final_output
