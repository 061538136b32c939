"""The CPU time of a tool call from code. Contenders take turns in processes of their own, and every sum is checked."""

import argparse
import asyncio
import sys
from pathlib import Path

from benchmarks.peers.processes import contenders, install, median_cpu

from .growth import report_growth


def compare(pythons, calls, rounds):
    with contenders(Path(__file__).with_name("contenders.py"), pythons) as workers:
        cpu = median_cpu(workers, "sum", {"calls": calls}, rounds)
    print("A call from code:", ", ".join(f"{name} {time:,.0f} µs" for name, time in cpu.items()), flush=True)
    if "fastmcp" in cpu:
        print(f"  {cpu['ours'] / cpu['fastmcp']:.2f} of fastmcp")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true", help="only our code, once, to see that it is right")
    smallest = parser.parse_args().smallest
    if smallest:
        compare({"ours": sys.executable}, calls=5, rounds=1)
    else:
        python, version = install("code_mode", ["fastmcp[code-mode]"])
        print(version)
        compare({"ours": sys.executable, "fastmcp": python}, calls=400, rounds=7)
    asyncio.run(report_growth(smallest))


main()
