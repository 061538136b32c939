"""The agent, and a parent that forks workers for it, as gunicorn does with --preload.

Usage: python -m benchmarks.shop.worker SERVICE_URL STORE TEMPORAL_ADDRESS WORKERS
For each number that it reads, the parent kills that worker and forks a new one, and prints the number.
"""

import asyncio
import logging
import multiprocessing
import sys
from contextlib import suppress

import aiohttp
from temporalio.client import Client

from agent_pipeline import Agent, SessionError, ToolContext, tool
from agent_providers.openai import OpenAIChatClient
from agent_providers.temporal import DurableAgent
from tests.support.stores import open_store


async def post(action, item, context):
    query, headers = {"order": context.session, "item": item}, {"Idempotency-Key": context.idempotency_key}
    async with context.deps.post(f"/{action}", params=query, headers=headers, raise_for_status=True) as response:
        return await response.text()


async def charge(item: str, context: ToolContext) -> str:
    return await post("charge", item, context)


@tool(idempotent=True)
async def reserve(item: str, context: ToolContext) -> str:
    return await post("reserve", item, context)


def shop_agent(url, store):
    model = OpenAIChatClient("planner", base_url=f"{url}/v1", api_key="none")
    return Agent(model, name="shop", tools=[charge, reserve], context_providers=[open_store(store)])


async def work(agent, url, address):
    # Temporal's client does not survive a fork, so each worker makes its own.
    durable = DurableAgent(agent, await Client.connect(address))
    async with aiohttp.ClientSession(url) as shop:
        await durable.worker(deps=shop, max_concurrent_activities=10).run()


def supervise(url, store, address, count):
    agent = shop_agent(url, store)

    def fork():
        with suppress(SessionError):  # The database may be down just now.
            asyncio.run(agent.history.list_sessions(limit=1))  # So that a connection is open.
        worker = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(work(agent, url, address)))
        worker.start()
        return worker

    def kill(worker):
        worker.kill()
        worker.join()

    workers = [fork() for _ in range(int(count))]
    try:
        for number in map(int, sys.stdin):
            kill(workers[number])
            workers[number] = fork()
            print(number, flush=True)
    finally:
        for worker in workers:
            kill(worker)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Failed attempts are the point here.
    supervise(*sys.argv[1:])
