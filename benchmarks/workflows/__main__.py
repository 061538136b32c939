"""The CPU time of one saved step. Contenders take turns in processes of their own, and every count is checked."""

import argparse
import asyncio
import sys
from pathlib import Path

from benchmarks.peers.processes import contenders, install, median_cpu

from .growth import report_growth

PEERS = ["langgraph", "langgraph-checkpoint-sqlite", "agent-framework-core"]
# For each store: who has it, and the most that our step may cost beside that of the cheaper peer.
STORES = {"memory": (["ours", "langgraph", "maf"], 0.1), "SQLite": (["ours", "langgraph"], 0.5)}


def compare(pythons, steps, rounds):
    with contenders(Path(__file__).with_name("contenders.py"), pythons) as workers:
        for store, (names, target) in STORES.items():
            taking_part = {name: workers[name] for name in names if name in workers}
            cpu = median_cpu(taking_part, store, {"steps": steps}, rounds)
            print(f"A step in {store}:", ", ".join(f"{name} {time:,.0f} µs" for name, time in cpu.items()))
            if peers := [time for name, time in cpu.items() if name != "ours"]:
                print(f"  {cpu['ours'] / min(peers):.2f} of the cheaper peer (target {target})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true", help="only our code, once, to see that it is right")
    smallest = parser.parse_args().smallest
    if smallest:
        compare({"ours": sys.executable}, steps=5, rounds=1)
    else:
        python, version = install("workflows", PEERS)
        print(version)
        compare({"ours": sys.executable, "langgraph": python, "maf": python}, steps=100, rounds=11)
    asyncio.run(report_growth(smallest))


main()
