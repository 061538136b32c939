"""A new vendor is one class. Tools, middleware, sessions and telemetry come from the layers around it.

This one stands in for a service: it shouts through a tool, and then repeats the result word by word.
"""

import asyncio
import re

from agent_pipeline import Agent, ChatContext, ChatResponse, Message, RawChatClient, Text, ToolCall, Update


class ParrotClient(RawChatClient):
    model = "parrot-1"
    provider = "parrot"

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        last = ctx.messages[-1]
        if last.role == "user" and ctx.tools:
            call = ToolCall("call_1", ctx.tools[0].name, {"text": last.text})
            return ChatResponse([Message("assistant", call)], finish_reason="tool_calls")
        answer = last.tool_results[0].text if last.tool_results else last.text
        if ctx.emit:
            for word in re.findall(r"\s*\S+", answer):
                await ctx.emit(Update(Text(word)))
        return ChatResponse([Message("assistant", answer)])


def shout(text: str) -> str:
    """Say it louder."""
    return text.upper()


async def main() -> None:
    async with Agent(ParrotClient(), tools=[shout]).stream("Pieces of eight") as stream:
        async for update in stream:
            print(update.text, end="", flush=True)
    print()


asyncio.run(main())
