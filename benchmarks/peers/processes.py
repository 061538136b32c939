"""The server's process, and each contender's environment and process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

BENCHMARKS = Path(__file__).resolve().parents[1]
ENVIRONMENTS = Path(tempfile.gettempdir(), "agent-pipeline-peers")
# Workers get this and nothing else: no proxy, no real key, and every peer's own reporting turned off.
WORKER_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "AGENT_FRAMEWORK_FEATURE_MASK_DISABLED": "true",
}


def install(name: str, requirements: list[str]) -> tuple[str, str]:
    """The Python of an environment with the newest of these and nothing else, and the version of the first."""
    python = str(ENVIRONMENTS / name / "bin" / "python")
    if not os.path.exists(python):
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENTS / name], check=True)
    pip = [python, "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "--upgrade", *requirements], check=True, cwd=BENCHMARKS.parent)
    package = "agent-pipeline-framework" if requirements == ["."] else requirements[0].partition("[")[0]
    version = subprocess.check_output([python, "-c", f"import importlib.metadata as m; print(m.version({package!r}))"])
    return python, f"{package} {version.decode().strip()}"


@contextmanager
def _process(*command: object) -> Iterator[subprocess.Popen[str]]:
    # Not from the project's root, where our source would hide the installed package.
    settings: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": BENCHMARKS}
    with subprocess.Popen(list(map(str, command)), **settings, text=True, env=WORKER_ENVIRONMENT) as process:
        try:
            yield process
        finally:
            process.stdin.close()  # Which tells it to clean up and end.


def child(python: str, module: str, *arguments: object) -> AbstractContextManager[subprocess.Popen[str]]:
    return _process(python, "-m", f"peers.{module}", *arguments)


@contextmanager
def contenders(script: Path, pythons: dict[str, str]) -> Iterator[dict[str, subprocess.Popen[str]]]:
    """By name, a process of the script in each contender's Python."""
    with ExitStack() as stack:
        yield {name: stack.enter_context(_process(python, script, name)) for name, python in pythons.items()}


@contextmanager
def scripted_server() -> Iterator[int]:
    with child(sys.executable, "server") as server:
        yield int(server.stdout.readline())


def ask(worker: subprocess.Popen[str], workload: str, arguments: dict[str, Any]) -> dict[str, float]:
    print(json.dumps([workload, arguments]), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f"{worker.args} failed at {workload}."))


def median_cpu(
    workers: dict[str, subprocess.Popen[str]], workload: str, arguments: dict[str, Any], rounds: int
) -> dict[str, float]:
    """The workers take turns. One more round comes first, to warm up."""
    samples = [
        {name: ask(worker, workload, arguments)["cpu"] for name, worker in workers.items()} for _ in range(1 + rounds)
    ]
    return {name: median(sample[name] for sample in samples[1:]) for name in workers}
