"""How long `agent-pipeline --help` takes, beside a Python that only imports click. The two take turns."""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

TARGET = 2


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    rounds = 3 if parser.parse_args().smallest else 101
    program = shutil.which("agent-pipeline", path=Path(sys.executable).parent)
    if program is None:
        sys.exit("agent-pipeline is not installed beside this Python.")
    commands = [program, "--help"], [sys.executable, "-c", "import click"]
    times = [[seconds(command) for command in commands] for _ in range(rounds + 1)][1:]  # The first fills the caches.
    ours, bare = (median(column) for column in zip(*times, strict=True))
    print(f"agent-pipeline --help: {ours * 1000:.0f} ms. import click: {bare * 1000:.0f} ms.")
    print(f"Ratio: {ours / bare:.2f}, with a target of {TARGET}{', missed' if ours / bare > TARGET else ''}.")


if __name__ == "__main__":
    main()
