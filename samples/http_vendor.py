"""A client for a vendor with an HTTP API of its own, here the made-up Acme. Run it with ACME_BASE_URL set.

The kit brings connections, retries, streaming, errors and the masking of keys. The agent brings tools and approvals.
"""

import asyncio
from collections.abc import Sequence
from typing import Unpack

from agent_pipeline import Agent, ChatContext, InMemoryHistoryProvider, Part, Role, Text, ToolCall, Usage, tool
from agent_pipeline.kit import vendor
from agent_pipeline.kit.vendor import Json

ACME = vendor.Vendor("Acme", "https://api.acme.example/v1", prefix="ACME")  # The key is read from ACME_API_KEY.


def write_message(role: Role, parts: Sequence[vendor.FittedPart]) -> list[Json]:
    items: list[Json] = []
    for part in parts:
        match part:
            case Text():
                items.append({"from": role, "text": part.text})
            case ToolCall():
                items.append({"from": role, "call": {"id": part.id, "tool": part.name, "input": part.arguments}})
            case vendor.FittedResult():
                items.append({"from": role, "answers": part.call_id, "text": part.content})
    return items


class AcmeReader(vendor.ResponseReader):
    """Acme answers with events that hold `text`, a `call` or the `end`. Unstreamed, it sends them as one list."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.calls: list[Part] = []
        self.tokens = Usage()

    def read_event(self, event: Json) -> list[Part]:
        if text := event.get("text"):
            self.texts.append(text)
            return [Text(text)]
        if call := event.get("call"):
            self.calls.append(ToolCall(call["id"], call["tool"], call["input"]))
        if end := event.get("end"):
            self.is_complete = True
            self.finish_reason = "length" if end.get("cut") else None
            self.tokens = Usage(end["tokens_in"], end["tokens_out"])
        return []

    def read_body(self, body: Json) -> None:
        for event in body["events"]:
            self.read_event(event)

    def parts(self) -> list[Part]:
        return [Text("".join(self.texts)), *self.calls] if self.texts else self.calls

    def usage(self) -> Usage:
        return self.tokens


class AcmeClient(vendor.HttpChatClient):
    provider = "acme"
    reader_class = AcmeReader

    def __init__(self, model: str, **settings: Unpack[vendor.ClientSettings]) -> None:
        super().__init__(model, ACME.endpoint(settings), "acme", vendor.MessageRules(write_message))

    def write_request(self, ctx: ChatContext) -> tuple[str, bytes]:
        system, messages = self.message_encoder.encode(ctx)
        tools = [{"name": each.name, "about": each.description, "schema": each.parameters} for each in ctx.tools]
        fields = {"model": self.model, "system": system, "tools": tools, "stream": bool(ctx.emit)}
        return "chat", vendor.json_body(fields, ctx.options.extra, items=[message.items for message in messages])


@tool(requires_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"Order {order} was refunded."


async def main() -> None:
    async with Agent(AcmeClient("acme-1"), tools=[refund], context_providers=[InMemoryHistoryProvider()]) as agent:
        async with agent.stream("Refund order 7", session="ada") as stream:
            async for update in stream:
                print(update.text, end="", flush=True)
        decisions = {
            call.id: input(f"\nRun {call.name} {call.arguments}? ") == "yes" for call in stream.response.pending
        }
        if decisions:
            print((await agent.resume("ada", decisions)).text)


if __name__ == "__main__":
    asyncio.run(main())
