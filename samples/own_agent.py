"""A kind of agent of your own: a router that picks a desk by a keyword. Approvals, resume and streaming all work."""

import asyncio

from agent_pipeline import Agent, AgentContext, AgentResponse, BaseAgent, SQLiteHistoryProvider, tool


@tool(requires_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"Order {order} was refunded."


class Router:
    def __init__(self, model: str) -> None:
        self.billing = Agent(model, name="billing", tools=[refund])
        self.general = Agent(model, name="general")

    async def respond(self, ctx: AgentContext) -> AgentResponse:
        # After `resume`, ctx.messages is still the input, so the same desk is picked again.
        desk = self.billing if "refund" in ctx.messages[-1].text.lower() else self.general
        ctx.state.set("last_desk", desk.name)
        return await desk.respond(ctx)  # The desk works in the router's session.


async def main() -> None:
    agent = BaseAgent(Router("openai:gpt-6.2-sol"), name="router", history=SQLiteHistoryProvider("router.db"))
    response = await agent.run("Refund order 7", session="ada-1", user="ada")
    decisions = {call.id: input(f"Run {call.name} {call.arguments}? ") == "yes" for call in response.pending}
    async with agent.stream_resume("ada-1", decisions, user="ada") as stream:
        async for update in stream:
            print(update.text, end="", flush=True)
    print(f"\n{stream.response.author} answered. State: {await agent.get_state('ada-1', user='ada')}")


asyncio.run(main())
