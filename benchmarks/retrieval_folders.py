"""How the CPU time and the peak memory of `add_folder` grow with ten times the files, of six formats.

Each pass runs in a new process, so that its peak is its own. The time includes that of the converters' process.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from agent_pipeline import RagProvider, SQLiteIndex

MOST_TIME, MOST_MEMORY = 12, 1.25


def samples() -> dict[str, bytes]:
    from tests.support import office_files as make

    chance = random.Random(0)
    lines = [" ".join(f"word{chance.randrange(5000)}" for _ in range(8)) for _ in range(400)]
    return {
        "md": "\n\n".join(lines).encode(),
        "html": "<p>".join(["", *lines]).encode(),
        "docx": make.saved(make.word(*lines)),
        "xlsx": make.saved(make.workbook(Words=[line.split() for line in lines[:200]])),
        "pptx": make.saved(make.slides(*lines[:10])),
        "pdf": make.drawn_pdf(make.pdf_lines(*lines[:40]), make.pdf_lines(*lines[40:80])),
    }


async def one_pass(folder: Path) -> None:
    before = os.times()
    async with SQLiteIndex(folder.with_suffix(".db")) as index:
        report = await RagProvider(index).add_folder(folder)
    if report.failed or report.warnings:
        sys.exit(f"Not all was read: {report.failed | report.warnings}")
    peaks = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    megabytes = sum(peaks) / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(json.dumps([sum(os.times()[:4]) - sum(before[:4]), megabytes]))


def measure(folder: Path, copies: int) -> list[list[float]]:
    """The seconds and megabytes of the first pass, and of a second that finds no change."""
    folder.mkdir()
    with ProcessPoolExecutor(1) as pool:  # A process inherits its parent's peak, so this one must stay small.
        files = pool.submit(samples).result()
    for suffix, data in files.items():
        for number in range(copies):
            (folder / f"{number}.{suffix}").write_bytes(data)
    command = [sys.executable, "-m", "benchmarks.retrieval_folders", "--pass", str(folder)]
    first, again = (json.loads(subprocess.check_output(command)) for _ in range(2))
    print(f"{6 * copies} files: {first[0]:.1f} s, {first[1]:.0f} MB; unchanged: {again[0]:.2f} s, {again[1]:.0f} MB")
    return [first, again]


def main(copies: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        few, many = measure(Path(scratch, "few"), copies), measure(Path(scratch, "many"), 10 * copies)
    time, memory = many[0][0] / few[0][0], max(large[1] / small[1] for small, large in zip(few, many, strict=True))
    print(f"Ten times the files: {time:.1f} times the CPU time, {memory:.2f} times the memory")
    sys.exit(0 if time <= MOST_TIME and memory <= MOST_MEMORY else "Over the target")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--pass", dest="folder", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.folder:
        asyncio.run(one_pass(arguments.folder))
    else:
        main(1 if arguments.smallest else 30)
