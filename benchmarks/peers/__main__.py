"""Measures each contender in turn, round after round, and prints medians. Needs Linux."""

import argparse
import random
import resource
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from .chart import draw
from .processes import ask, child, install, scripted_server

# Pydantic AI and LangChain are left out, since they were not the cheapest in any workload.
FRAMEWORKS = {
    "maf": ["agent-framework-core", "agent-framework-openai"],
    "openai_agents": ["openai-agents"],
    "agno": ["agno", "openai", "sqlalchemy[asyncio]"],
}
CONTENDERS = {"ours": ["."], **FRAMEWORKS}


@dataclass(frozen=True)
class Workload:
    title: str
    function: str
    arguments: dict[str, Any]
    smallest: dict[str, Any]
    rounds: int
    fresh_process: bool = False


WORKLOADS = [
    Workload("Cold start, ms", "cold", {}, {}, 7, fresh_process=True),
    Workload("Run with tools, ms", "tools", {"seconds": 0.25}, {"seconds": 0}, 11),
    Workload("Turn of a stored conversation, ms", "stored", {"turns": 20}, {"turns": 2}, 7),
    Workload("Streamed delta, µs", "stream", {"seconds": 0.2}, {"seconds": 0}, 7),
    Workload("2,000 messages, ms", "history", {"seconds": 0.3, "length": 2000}, {"seconds": 0, "length": 20}, 7),
    Workload("2,000 messages never sent before, ms", "new_history", {"length": 2000}, {"length": 20}, 21),
    Workload("1,000 at once, ms a run", "concurrent", {"runs": 1000}, {"runs": 20}, 1, fresh_process=True),
]


def measure(workload: Workload, pythons: dict[str, str], port: int, smallest: bool) -> dict[str, dict[str, float]]:
    arguments = workload.smallest if smallest else workload.arguments
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in pythons}
    with ExitStack() as stack:
        warm = {}
        for name in () if workload.fresh_process else pythons:
            warm[name] = stack.enter_context(child(pythons[name], "worker", name, port))
            ask(warm[name], workload.function, arguments)
        for seed in range(1 if smallest else workload.rounds):
            for name in random.Random(seed).sample(list(pythons), len(pythons)):
                with ExitStack() as fresh:
                    worker = warm.get(name) or fresh.enter_context(child(pythons[name], "worker", name, port))
                    samples[name].append(ask(worker, workload.function, arguments))
    return {name: {key: median(row[key] for row in rows) for key in rows[0]} for name, rows in samples.items()}


def report(title: str, figures: dict[str, dict[str, float]]) -> None:
    best = min((row["cpu"] for name, row in figures.items() if name in FRAMEWORKS), default=None)
    print(f"\n{title}")
    for name, row in figures.items():
        ratio = f"{row['cpu'] / best:.2f} of the best framework" if best else ""
        print(f"  {name:14}", *(f"{key} {value:<8.4g}" for key, value in row.items()), ratio, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true", help="only our code, once, to see that it is right")
    parser.add_argument("--chart", type=Path, help="write the figures to this SVG file")
    options = parser.parse_args()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    pythons = {"ours": sys.executable}
    for name, requirements in {} if options.smallest else CONTENDERS.items():
        pythons[name], version = install(name, requirements)
        print(f"{name}: {version}", flush=True)
    results = {}
    with scripted_server() as port:
        for workload in WORKLOADS:
            results[workload.title] = figures = measure(workload, pythons, port, options.smallest)
            report(workload.title + (" (at the smallest size)" if options.smallest else ""), figures)
            if figures["ours"].get("errors"):
                sys.exit("Some of our runs failed.")
    if options.chart:
        cpu = {title: {name: row["cpu"] for name, row in rows.items()} for title, rows in results.items()}
        options.chart.write_text(draw(cpu), encoding="utf-8")


main()
