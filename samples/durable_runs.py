"""A run on Temporal that survives its worker, and waits for approval without one.

Set DATABASE_URL, and start Temporal with `temporal server start-dev`.
"""

import asyncio
import os

from temporalio.client import Client

from agent_pipeline import Agent, tool
from agent_providers.postgres import PostgresHistoryProvider
from agent_providers.temporal import DurableAgent


@tool(requires_approval=True)
async def refund(order: int) -> str:
    """Pay an order back."""
    return f"Order {order} is refunded."


async def main() -> None:
    history = PostgresHistoryProvider(os.environ["DATABASE_URL"])
    agent = Agent("openai:gpt-6.2-sol", name="support", tools=[refund], context_providers=[history])
    durable = DurableAgent(agent, await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233")))

    async with durable.worker():  # In production, workers are processes of their own: `await worker.run()`.
        run = await durable.start("Refund order 7.", session="alice-1", user="alice")
        while (response := await run.wait()).pending:
            for call in response.pending:
                print("Approving", call.name, call.arguments)
                await run.approve({call.id: True})
        print(response.text)


asyncio.run(main())
