"""The CPU time of a tool call from code. Contenders take turns in processes of their own, and every sum is checked."""

import argparse
import asyncio
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.peers.processes import WORKER_ENVIRONMENT, ask, install

from .growth import report_growth


def compare(pythons, calls, rounds):
    with ExitStack() as stack:
        workers = {}
        for name, python in pythons.items():
            command = [python, Path(__file__).with_name("contenders.py"), name]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            workers[name] = stack.enter_context(subprocess.Popen(command, **pipes, text=True, env=WORKER_ENVIRONMENT))
        samples = {name: [] for name in workers}
        for _ in range(1 + rounds):  # The first round warms up.
            for name, times in samples.items():
                times.append(ask(workers[name], "sum", {"calls": calls})["cpu"])
    cpu = {name: median(times[1:]) for name, times in samples.items()}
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
