"""Runs with side effects on three forked Temporal workers that are killed at random, while PostgreSQL crashes once.

The workers reach PostgreSQL through PgBouncer. With --store they reach it directly, or use a SQLite file.
Needs initdb, pg_ctl, pgbouncer and temporal on PATH. Exits 0 only if every run finished, with no step lost and no
effect repeated.

A step is lost if the model was shown it, or the shop felt it, and the stored session does not have it in the end.
A charge whose worker died before it heard back is not lost: it is stored, with an unknown outcome.
"""

import argparse
import asyncio
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from typing import NamedTuple

from temporalio.client import Client

from agent_providers.temporal import DurableAgent
from benchmarks.shop.service import CALLS, Service
from benchmarks.shop.worker import shop_agent
from tests.support.services import PgBouncer, Postgres, Temporal


class Size(NamedTuple):
    runs: int
    workers: int
    kills: int
    longest_delay: float
    heartbeat_timeout: float


FULL, SMALLEST = Size(200, 3, 15, 0.4, 5), Size(4, 2, 1, 0.05, 2)


class Workers:
    def __init__(self, count, *arguments):
        self.count = count
        self._command = [sys.executable, "-m", "benchmarks.shop.worker", *arguments, str(count)]
        self.killed = 0

    def __enter__(self):
        self._parent = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return self

    def __exit__(self, *exc_info):
        self._parent.communicate()

    def replace(self, index):
        print(index, file=self._parent.stdin, flush=True)
        if self._parent.stdout.readline() != f"{index}\n":
            raise RuntimeError("The workers' parent has ended.")
        self.killed += 1


async def make_trouble(service, workers, postgres, effects, kills, seed):
    """Trouble comes by progress and not by the clock, so a fast machine gets as much of it as a slow one."""
    chance = random.Random(seed)
    plan = [(chance.randrange(1, effects * 9 // 10), chance.randrange(workers.count)) for _ in range(kills)]
    for progress, victim in sorted([*plan, (effects // 2, None)], key=lambda trouble: trouble[0]):
        while len(service.effects) < progress:
            await asyncio.sleep(0.01)
        if victim is not None:
            await asyncio.to_thread(workers.replace, victim)
        elif postgres:
            await asyncio.to_thread(postgres.stop)
            await asyncio.to_thread(postgres.start)


async def audit(history, service, order):
    """The order's steps that are lost, and its calls whose outcome is unknown."""
    messages = await history.get_messages(order)
    items = {call.id: call.arguments["item"] for message in messages for call in message.tool_calls}
    results = {result.call_id: result for message in messages for result in message.tool_results}
    unknown = {items[call_id] for call_id, result in results.items() if "outcome is unknown" in result.text}
    receipts = {result.text for result in results.values()}
    lost = sum(id not in results or not text.endswith(results[id].text) for id, text in service.shown_steps[order])
    for (effect_order, item), keys in service.effects.items():
        if effect_order == order and item not in unknown:
            lost += sum(f"receipt {key}" not in receipts for key in keys)
    return lost + CALLS - len(results), len(unknown)


async def main(postgres, store, workers_store, temporal, arguments):
    runs, worker_count, kills, delay, heartbeat = SMALLEST if arguments.smallest else FULL
    orders, started = [f"order-{n}" for n in range(runs)], time.monotonic()
    async with Service(arguments.seed, delay) as service:
        agent = shop_agent(service.url, store)
        durable = DurableAgent(agent, await Client.connect(temporal.address), heartbeat_timeout=heartbeat)
        with Workers(worker_count, service.url, workers_store, temporal.address) as workers:
            handles = [await durable.start(order, session=order) for order in orders]
            trouble = asyncio.create_task(make_trouble(service, workers, postgres, runs * CALLS, kills, arguments.seed))
            waits = [asyncio.wait_for(handle.wait(), 600) for handle in handles]
            outcomes = await asyncio.gather(*waits, return_exceptions=True)
            was_troubled = not (await asyncio.wait([trouble], timeout=30))[1]
    finished = 0
    for order, outcome in zip(orders, outcomes, strict=True):
        if isinstance(outcome, BaseException) or outcome.text != f"{order} is done":
            print(f"{order}: {outcome!r}")
        else:
            finished += 1
    lost, unknown = map(sum, zip(*[await audit(agent.history, service, order) for order in orders], strict=True))
    repeated = sum(len(keys) - 1 for keys in service.effects.values())
    if was_troubled:
        trouble.result()
        restart = " and PostgreSQL restarted once" if postgres else ""
        print(f"{workers.killed} workers killed{restart}, in {time.monotonic() - started:.0f} s")
    else:
        print("The runs had too few effects to set off all of the planned kills and the restart.")
    print(f"{len(service.effects)} effects; {service.repeated_requests} idempotent calls sent again under their key")
    print(f"{unknown} other calls were cut off, and reported to the model as having an unknown outcome")
    print(f"runs finished: {finished}, steps lost: {lost}, effects repeated: {repeated}")
    return was_troubled and (finished, lost, repeated) == (runs, 0, 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", choices=["pgbouncer", "postgres", "sqlite"], default="pgbouncer")
    arguments = parser.parse_args()
    if missing := [name for name in ("initdb", "pg_ctl", "pgbouncer", "temporal") if not shutil.which(name)]:
        parser.error(f"{missing[0]} is not on PATH. scripts/install-services installs it.")
    with ExitStack() as stack:
        if arguments.store == "sqlite":
            postgres, store = None, f"{stack.enter_context(tempfile.TemporaryDirectory())}/chat.db"
        else:
            postgres = stack.enter_context(Postgres(fsync=not arguments.smallest))
            store = postgres.new_database()
        workers_store = store
        if arguments.store == "pgbouncer":
            # By default, it does not try its server again for 15 s.
            settings = {"server_login_retry": 1} if arguments.smallest else {}
            workers_store = stack.enter_context(PgBouncer(postgres, **settings)).dsn(store)
        temporal = stack.enter_context(Temporal())
        sys.exit(0 if asyncio.run(main(postgres, store, workers_store, temporal, arguments)) else 1)
