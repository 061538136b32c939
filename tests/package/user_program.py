"""A user's program. scripts/check-package runs it, and `mypy --strict` on it, against the installed package.

Its arguments are the address of a Chat Completions server and that of the Light API's document.
"""

import asyncio
import sys
from typing import Any, assert_type

from pydantic import BaseModel

from agent_pipeline import (
    Agent,
    AgentContext,
    AgentResponse,
    ChatContext,
    ChatResponse,
    ContextProvider,
    Document,
    FunctionContext,
    Input,
    Limits,
    Next,
    RagProvider,
    SQLiteHistoryProvider,
    SQLiteIndex,
    ToolContext,
    ToolResult,
    buffered,
    live,
    text_filter,
    tool,
)
from agent_providers.openai import OpenAIChatClient
from openapi_plugins import OpenAPIPlugin


class Report(BaseModel):
    light: int


@live
async def audit(ctx: AgentContext, call_next: Next) -> AgentResponse:
    return await call_next(ctx.replace(user="alice"))


@buffered
async def trim(ctx: ChatContext, call_next: Next) -> ChatResponse:
    response = await call_next(ctx)
    return response.with_text(response.text.strip())


async def authorize(ctx: FunctionContext, call_next: Next) -> ToolResult:
    return await call_next(ctx) if ctx.user else ToolResult(ctx.call.id, "Sign in first.", is_error=True)


class Rules(ContextProvider):
    async def before_run(self, ctx: ChatContext) -> ChatContext:
        return ctx.add(instructions="Save power.")


class Caretaker(Agent):
    instructions = "You look after the lights."
    limits = Limits(model_calls=5)

    @tool(timeout=5)
    def whoami(self, context: ToolContext, formal: bool = False) -> str:
        """Name the user.

        Args:
            formal: Whether to use a title.
        """
        return context.user or "nobody"

    async def run(self, input: Input, **kwargs: Any) -> AgentResponse:
        return await super().run(input, **kwargs)


async def main(model_url: str, document_url: str) -> None:
    client = OpenAIChatClient("test", base_url=model_url, api_key="none")
    index = SQLiteIndex("data.db")
    await index.add([Document("desk", "Light 3 is the desk lamp.")])
    agent = Agent(
        client=client,
        tools=[await OpenAPIPlugin.load(document_url, name="lights"), Caretaker(client).as_tool()],
        context_providers=[SQLiteHistoryProvider("data.db"), Rules(), RagProvider(index)],
        middleware=[audit, text_filter("secret", "***")],
        chat_middleware=[trim],
        function_middleware=[authorize],
    )
    response = await agent.run("Turn off the desk lamp", session="s", output_type=Report)
    print(assert_type(response.output, Report), response.sources[0].document_id)
    async with agent.with_middleware(audit).stream("Which are on?", output_type=list[int]) as stream:
        async for update in stream:
            assert_type(update.text, str)
    print(assert_type(stream.response.output, list[int]))
    print((await Caretaker(client).run("Who am I?", user="alice")).text)


asyncio.run(main(*sys.argv[1:]))
