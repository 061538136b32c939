"""Runs with side effects on three Temporal workers that are killed at random, while PostgreSQL crashes once.

Needs initdb, pg_ctl and temporal on PATH. Exits 0 only if every run finished, with no step lost and no effect repeated.

A step is lost if the model was shown it, or the shop felt it, and the stored session does not have it in the end.
A charge whose worker died before it heard back is not lost: it is stored, with an unknown outcome.
"""

import argparse
import asyncio
import random
import shutil
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks.shop.service import CALLS, Service
from benchmarks.shop.worker import connect
from tests.support.services import Postgres, Temporal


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
        self._command = [sys.executable, "-m", "benchmarks.shop.worker", *arguments]
        self.killed = 0

    def __enter__(self):
        self._processes = [subprocess.Popen(self._command) for _ in range(self.count)]
        return self

    def __exit__(self, *exc_info):
        for process in self._processes:
            process.kill()
            process.wait()

    def replace(self, index):
        self._processes[index].kill()
        self._processes[index].wait()
        self._processes[index] = subprocess.Popen(self._command)
        self.killed += 1


async def make_trouble(service, workers, postgres, effects, kills, seed):
    """Trouble comes by progress and not by the clock, so a fast machine gets as much of it as a slow one."""
    chance = random.Random(seed)
    plan = [(chance.randrange(1, effects * 9 // 10), chance.randrange(workers.count)) for _ in range(kills)]
    for progress, victim in sorted([*plan, (effects // 2, None)], key=lambda trouble: trouble[0]):
        while len(service.effects) < progress:
            await asyncio.sleep(0.01)
        if victim is None:
            await asyncio.to_thread(postgres.stop)
            await asyncio.to_thread(postgres.start)
        else:
            workers.replace(victim)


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


async def main(postgres, temporal, arguments):
    runs, worker_count, kills, delay, heartbeat = SMALLEST if arguments.smallest else FULL
    orders, dsn, started = [f"order-{n}" for n in range(runs)], postgres.new_database(), time.monotonic()
    async with Service(arguments.seed, delay) as service:
        agent, durable = await connect(service.url, dsn, temporal.address, heartbeat)
        with Workers(worker_count, service.url, dsn, temporal.address) as workers:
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
        print(f"{workers.killed} workers killed and PostgreSQL restarted once, in {time.monotonic() - started:.0f} s")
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
    arguments = parser.parse_args()
    if missing := [name for name in ("initdb", "pg_ctl", "temporal") if not shutil.which(name)]:
        parser.error(f"{missing[0]} is not on PATH. scripts/install-services installs it.")
    with Postgres(fsync=not arguments.smallest) as postgres, Temporal() as temporal:
        sys.exit(0 if asyncio.run(main(postgres, temporal, arguments)) else 1)
