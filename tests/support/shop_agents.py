"""An agent, a team and a workflow to serve. Their model follows the user's words, so it needs no script."""

import asyncio
import json
import re
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel, Field

from agent_pipeline import (
    Agent,
    ChatResponse,
    File,
    Message,
    Prices,
    RateLimitError,
    RawChatClient,
    Reasoning,
    Team,
    Text,
    ToolCall,
    ToolContext,
    Update,
    Usage,
    Workflow,
    tool,
)


class Delivery(BaseModel):
    speed: Literal["standard", "express"]
    floor: int = Field(ge=0, description="0 is the ground floor.")
    ring_bell: bool = False
    note: str | None = None


class Shop:
    """The model calls each `name {json}` in the user's message, and then repeats the results. Else it says `reply`.

    Attributes:
        effects: What the tools have done.
        may_finish: While this is cleared, the model does not end an answer that it has streamed.
        is_held: Set when the model waits for that.
        requests: The context of each model call.
    """

    def __init__(self):
        self.effects, self.requests = [], []
        self.reply = "Hello from the shop."
        self.may_finish, self.is_held = asyncio.Event(), asyncio.Event()
        self.may_finish.set()

        async def find_order(order: int, context: ToolContext) -> dict:
            """Look an order up."""
            await context.report("Searching 2 warehouses")
            self.effects.append(f"found {order}")
            context.state.set("order", order)
            context.state.set("margin", "secret")
            return {"order": order, "item": "lamp"}

        @tool(requires_approval=True)
        async def refund(order: int, euros: float) -> str:
            """Pay an order back."""
            self.effects.append(f"refunded {euros:g} for {order}")
            return f"Paid {euros:g}."

        @tool(external=True)
        def choose_delivery(question: str) -> Delivery:
            """Ask the customer."""

        async def invoice() -> File:
            """Make an invoice."""
            return File(b"item,euros\nlamp,40\n", "text/csv", name="invoice.csv")

        self.tools = [find_order, refund, choose_delivery, invoice]

    def agent(self, name="shop", history=None, context_providers=(), **settings):
        settings["context_providers"] = [*filter(None, [history]), *context_providers]
        clerk = Agent(_Model(self, "clerk"), name="clerk", tools=self.tools).as_tool()
        return Agent(_Model(self, name), name=name, tools=[*self.tools, clerk], **settings)

    def team(self, **settings):
        return Team([Agent(_Model(self, "triage"), name="triage"), self.agent("billing")], **settings)

    def workflow(self, **settings):
        writer, (find_order, refund, *_) = self.agent("writer"), self.tools

        async def returns(flow, text):
            await flow.call(find_order, order=7)
            delivery = await flow.ask("How shall we collect it?", Delivery)
            paid = await flow.call(refund, order=7, euros=40)
            return f"{paid} {delivery.speed}. {(await flow.run(writer, text)).text}"

        return Workflow(returns, **settings)


class _Model(RawChatClient):
    model = provider = "shop"
    prices = Prices(10, 50)

    def __init__(self, shop, name):
        self._shop, self._name = shop, name

    async def get_response(self, ctx):
        self._shop.requests.append(ctx)
        parts = self._reply(ctx)
        for part in parts if ctx.emit else ():
            for word in re.findall(r"\s*\S+|\s+", part.text) if isinstance(part, Text | Reasoning) else ():
                await ctx.emit(Update(type(part)(word)))
                await asyncio.sleep(0)
        message = Message("assistant", parts)
        if not message.tool_calls and not self._shop.may_finish.is_set():
            self._shop.is_held.set()
            await self._shop.may_finish.wait()
        return ChatResponse(
            [message], usage=Usage(100, 20), finish_reason="tool_calls" if message.tool_calls else "stop"
        )

    def _reply(self, ctx):
        asked = next(message.text for message in reversed(ctx.messages) if message.role == "user")
        results = []
        for message in reversed(ctx.messages):
            if message.role != "tool":
                break
            results[:0] = [result.text for result in message.tool_results if "now talking to you" not in result.text]
        if self._name == "triage":
            return [ToolCall(uuid4().hex, "transfer_to_billing", {})]
        if asked == "fail" or (results and asked.endswith("fail")):
            raise RateLimitError("The key sk-secret is spent.")
        if results:
            return [Text(f"Done: {' '.join(results)}")]
        if calls := list(_calls_in(asked)):
            return [Reasoning("A tool helps."), Text("One moment."), *calls]
        return [Text(self._shop.reply)]


def _calls_in(text):
    while found := re.search(r"(\w+) (?=\{)", text):
        arguments, end = json.JSONDecoder().raw_decode(text, found.end())
        yield ToolCall(uuid4().hex, found[1], arguments)
        text = text[end:]
