"""The agent, and a worker for it: python -m benchmarks.shop.worker SERVICE_URL DSN TEMPORAL_ADDRESS"""

import asyncio
import logging
import sys

import aiohttp
from temporalio.client import Client

from agent_pipeline import Agent, ToolContext, tool
from agent_providers.openai import OpenAIChatClient
from agent_providers.postgres import PostgresHistoryProvider
from agent_providers.temporal import DurableAgent


async def post(action, item, context):
    query, headers = {"order": context.session, "item": item}, {"Idempotency-Key": context.idempotency_key}
    async with context.deps.post(f"/{action}", params=query, headers=headers, raise_for_status=True) as response:
        return await response.text()


async def charge(item: str, context: ToolContext) -> str:
    return await post("charge", item, context)


@tool(idempotent=True)
async def reserve(item: str, context: ToolContext) -> str:
    return await post("reserve", item, context)


def shop_agent(url, history):
    model = OpenAIChatClient("planner", base_url=f"{url}/v1", api_key="none")
    return Agent(model, name="shop", tools=[charge, reserve], context_providers=[history])


async def connect(url, dsn, address, heartbeat_timeout=10):
    agent = shop_agent(url, PostgresHistoryProvider(dsn))
    return agent, DurableAgent(agent, await Client.connect(address), heartbeat_timeout=heartbeat_timeout)


async def work(agent, url, address):
    # Temporal's client does not survive a fork, so each worker makes its own.
    durable = DurableAgent(agent, await Client.connect(address))
    async with aiohttp.ClientSession(url) as shop:
        await durable.worker(deps=shop, max_concurrent_activities=10).run()


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Failed attempts are the point here.
    url, dsn, address = sys.argv[1:]
    asyncio.run(work(shop_agent(url, PostgresHistoryProvider(dsn)), url, address))
