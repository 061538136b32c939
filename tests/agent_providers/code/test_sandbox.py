"""Fault 26, and the life of the sandbox's process. Code that never ends runs only in a confined process."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agent_pipeline import AgentError, ToolCall, tool
from agent_pipeline.testing import ScriptedClient
from tests.support.code_mode import coder
from tests.support.outside import ROOT
from tests.support.processes import children, on_linux, status

QUICK = {"timeout": 0.3}
TREE = "a = [1]\nfor _ in range(60): a = [a, a]\n"
RUNAWAYS = {
    "a loop": ("while True: pass", {"compute_timeout": 0.3}, "time limit"),
    "a loop that catches all": (
        "while True:\n  try:\n    while True: pass\n  except BaseException: pass",
        {"compute_timeout": 0.3},
        "time limit",
    ),
    "one endless product": ("x = 7\nwhile True: x *= x", {"compute_timeout": 0.3}, "time"),
    "recursion": ("def f(): return f()\nf()", {}, "RecursionError"),
    "a long sleep": ("import time\ntime.sleep(10**6)", {}, "time limit is 45 seconds"),
    "a long async sleep": ("import asyncio\nawait asyncio.sleep(10**6)", {}, "time limit is 45 seconds"),
    "short sleeps": ("import asyncio\nwhile True: await asyncio.sleep(0)", QUICK, "time limit"),
    "watching the clock": ("import time\nwhile True: time.time()", QUICK, "time limit"),
    "calls that catch all": ("while True:\n  try: await echo()\n  except BaseException: pass", QUICK, "time limit"),
    "many calls": ("while True: await echo()", {"max_calls": 9}, "at most 9 calls"),
    "large calls": ("while True: await echo(value='a' * 10**6)", {"max_memory": 20_000_000}, "10,000,000 bytes"),
    "calls that are large when parsed": (
        "while True: await echo(value=[{}] * 5000)",
        {"max_memory": 4_000_000},
        "echo (3)",
    ),
    "a growing list": ("x = []\nwhile True: x.append('a' * 10**6 + str(len(x)))", {}, "MemoryError"),
    "one huge text": ("'a' * 10**10", {}, "MemoryError"),
    "one huge number": ("2 ** 10**10", {}, "MemoryError"),
    "endless printing": ("while True: print('a' * 1000)", {"compute_timeout": 0.3}, "Print less.]\nTimeoutError"),
    "an answer that is endless when written out": (TREE + "a", {}, "too large"),
    "such an argument": (TREE + "await echo(value=a)", {"compute_timeout": 0.3}, "time"),
}
OWN_PROCESS = """
import asyncio, os, resource, signal
from tests.support.code_mode import output_of
from tests.support.processes import children
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, 1_500_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

async def spinning():
    async def started():
        has_started.set()

    has_started = asyncio.Event()
    task = asyncio.create_task(output_of("await started()\\nwhile True: pass", started, mode={"compute_timeout": 99}))
    await has_started.wait()
    await asyncio.sleep(0.3)
    print(*children(), flush=True)
    return task
"""


def python(program, input=""):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=ROOT, input=input, capture_output=True, text=True, timeout=100)


def is_running(pid):
    return status(pid)[0] not in "XZ"


@pytest.fixture(scope="module")
def confined():
    pieces = [(code, mode) for code, mode, _ in RUNAWAYS.values()] + [("await echo(value=7)", {})]
    done = python("from tests.support.code_processes import run_confined\nrun_confined()", json.dumps(pieces))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@on_linux
@pytest.mark.parametrize("name", RUNAWAYS)
def test_26_code_that_runs_away_is_stopped_and_the_model_is_told(confined, name):
    assert RUNAWAYS[name][2] in confined["outputs"][list(RUNAWAYS).index(name)]


@on_linux
def test_26_the_host_stays_small_and_runs_the_next_code(confined):
    assert confined["outputs"][-1] == "7"
    assert confined["peak"] < 600_000_000


@pytest.mark.parametrize(
    "code",
    [
        "open({file!r}).read()",
        "open({file!r}, 'w').write('changed')",
        "from pathlib import Path\nPath({file!r}).unlink()",
        "import os\nos.listdir({folder!r})",
        "import os\nos.environ['PLANTED']",
        "import os\nos.getenv('PLANTED')",
        "import os\nos.system('true')",
        "import subprocess",
        "import socket",
        "import urllib.request",
        "import planted",
    ],
)
async def test_26_files_the_environment_and_the_network_are_out_of_reach(ask, code, tmp_path, monkeypatch):
    (file := tmp_path / "planted.py").write_text("print('hunter2')")
    monkeypatch.setenv("PLANTED", "hunter2")
    monkeypatch.chdir(tmp_path)
    text = (await ask(coder(), code.format(file=str(file), folder=str(tmp_path)))).text
    assert text.startswith("FAILED Line") and "Error: " in text
    assert ("hunter2" in text, file.read_text()) == (False, "print('hunter2')")


async def test_nothing_is_left_from_one_piece_of_code_to_the_next():
    agent = coder()
    await agent.run("secret = 1", session="s")
    assert "NameError" in (await agent.run("secret", session="s")).text


async def test_a_run_has_only_three_sandboxes_at_once():
    inside, most = 0, 0

    async def stay() -> None:
        nonlocal inside, most
        most = max(most, inside := inside + 1)
        while most < 3:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.3)
        inside -= 1

    agent = coder(stay)
    agent.client = ScriptedClient([ToolCall("", "run_python", {"code": "await stay()\n1"})] * 5, "Done.")
    response = await agent.run("Go.")
    assert (most, [result.text for message in response.messages for result in message.tool_results]) == (3, ["1"] * 5)


@on_linux
@pytest.mark.parametrize(
    "ending", ["pass", "task.cancel(); await asyncio.wait([task])", "os.kill(os.getpid(), signal.SIGKILL)"]
)
def test_a_busy_sandbox_ends_quietly_with_its_run_or_its_host(ending):
    done = python(f"{OWN_PROCESS}\nasync def main():\n    task = await spinning()\n    {ending}\nasyncio.run(main())")
    assert (done.returncode, done.stderr) == (-9 if "SIGKILL" in ending else 0, "")
    workers = done.stdout.split()
    assert workers
    deadline = time.monotonic() + 10
    while any(map(is_running, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@on_linux
def test_a_process_that_is_forked_after_code_has_run_says_so_and_does_not_hang():
    forking = """
asyncio.run(output_of("1"))
if not os.fork():
    signal.alarm(30)
    print(asyncio.run(output_of("1")), flush=True)
    os._exit(0)
os.wait()"""
    assert "was forked after code had run" in python(OWN_PROCESS + forking).stdout


@on_linux
async def test_the_sandbox_has_no_environment_and_none_is_left_after_a_pause():
    before, seen = set(children()), {}

    async def look() -> None:
        seen.update({pid: Path(f"/proc/{pid}/environ").read_bytes() for pid in set(children()) - before})

    pause = tool(lambda: None, name="pause", requires_approval=True)
    assert (await coder(look, pause).run("await look()\nawait pause()", session="s")).pending
    assert set(seen.values()) == {b""}
    assert not any(map(is_running, seen))


@pytest.mark.parametrize("is_named", [False, True])
async def test_without_the_program_monty_the_run_ends_in_an_error_that_names_it(is_named, monkeypatch, tmp_path):
    monkeypatch.setenv("MONTY_BIN", str(tmp_path / "monty") if is_named else "")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda *_: str(tmp_path))
    with pytest.raises(AgentError, match=r"could not start the program `monty`.*pydantic-monty-runtime") as caught:
        await coder().run("1 + 1")
    [result] = caught.value.response.messages[-1].tool_results
    assert (result.text, result.is_error) == ("The sandbox did not start.", True)
