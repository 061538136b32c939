"""The server's process, and each contender's environment and process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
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
def child(python: str, module: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    # Not from the project's root, where our source would hide the installed package.
    command = [python, "-m", f"peers.{module}", *map(str, arguments)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, env=WORKER_ENVIRONMENT, cwd=BENCHMARKS) as process:
        try:
            yield process
        finally:
            process.stdin.close()  # Which tells it to clean up and end.


@contextmanager
def scripted_server() -> Iterator[int]:
    with child(sys.executable, "server") as server:
        yield int(server.stdout.readline())


def ask(worker: subprocess.Popen[str], workload: str, arguments: dict[str, Any]) -> dict[str, float]:
    print(json.dumps([workload, arguments]), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f"{worker.args} failed at {workload}."))
