"""Large refunds wait for a person. The question is stored, so it is asked again if you quit before answering."""

import asyncio

from agent_pipeline import Agent, SQLiteHistoryProvider, tool


@tool(requires_approval=lambda arguments: arguments["euros"] > 100)
def refund(order: int, euros: float) -> str:
    """Pay money back for an order."""
    return f"Refunded {euros} euros for order {order}."


async def main() -> None:
    agent = Agent("openai:gpt-6.2-sol", tools=[refund], context_providers=[SQLiteHistoryProvider("refunds.db")])
    if await agent.pending("order-7"):
        response = await agent.resume("order-7")
    else:
        response = await agent.run("Refund 250 euros for order 7.", session="order-7")
    while response.pending:
        call = response.pending[0]
        answer = input(f"{call.name} {call.arguments}: type yes, or why not: ")
        response = await agent.resume("order-7", {call.id: answer == "yes" or answer})
    print(response.text)


asyncio.run(main())
