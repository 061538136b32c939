"""Real processes on one store."""

import asyncio
import os
import signal

from agent_pipeline import Agent, ToolCall
from agent_pipeline.testing import ScriptedClient
from tests.support import contenders
from tests.support.outside import ROOT
from tests.support.programs import run_python
from tests.support.stores import open_store


def exit_codes(processes):
    for process in processes:
        process.join()
    return sorted(process.exitcode for process in processes)


async def test_13_processes_make_the_tables_together_and_take_turns(address, spawn):
    assert exit_codes([spawn(contenders.count_messages, address, 8) for _ in range(4)]) == [0] * 4
    messages = await open_store(address).get_messages("s")
    assert [message.text for message in messages[1::2]] == [str(n) for n in range(1, 64, 2)]


async def test_16_an_approval_that_many_processes_give_runs_once(address, spawn, tmp_path):
    ledger = tmp_path / "ledger"
    await contenders.paying_agent(address, ledger, ToolCall("1", "pay", {})).run("pay", session="s")
    assert exit_codes([spawn(contenders.approve, address, ledger, "forged")]) == [contenders.REFUSED]
    assert not ledger.exists()
    codes = exit_codes([spawn(contenders.approve, address, ledger, "1") for _ in range(4)])
    assert codes == [0] + [contenders.REFUSED] * 3
    assert ledger.read_text() == "paid\n"


async def test_a_stalled_process_is_taken_over_and_cannot_write(address, spawn):
    store, stalled = open_store(address), spawn(contenders.stall_in_a_tool, address)
    while len(await store.get_messages("s")) < 2:
        await asyncio.sleep(0.02)
    await Agent(ScriptedClient("taken over"), context_providers=[store]).resume("s")
    before = await store.get_messages("s")
    os.kill(stalled.pid, signal.SIGCONT)
    assert exit_codes([stalled]) == [contenders.REFUSED]
    assert await store.get_messages("s") == before
    assert "outcome is unknown" in before[2].tool_results[0].text


async def test_a_run_that_outlasts_its_lease_keeps_the_session(address, spawn):
    async with open_store(address, lease=1).lock("s"):
        other = spawn(contenders.count_messages, address, 1)
        await asyncio.sleep(2.5)
        assert other.is_alive()
    assert exit_codes([other]) == [0]


def test_a_full_disk_is_a_clear_error_that_loses_nothing(tmp_path):
    address = str(tmp_path / "chat.db")
    code = f"from tests.support.contenders import fill_the_file; fill_the_file({address!r})"
    *saved, error = run_python("-c", code, cwd=ROOT).splitlines()
    assert "full" in error
    assert address in error
    client = ScriptedClient("ok")
    Agent(client, context_providers=[open_store(address)]).run_sync("again", session="s")
    assert len(client.requests[0].messages) == 2 * len(saved) + 1 > 1


def test_a_store_that_is_never_closed_is_silent_and_serves_a_forked_child(address):
    code = f"""
import os, warnings
from agent_pipeline import Agent
from agent_pipeline.testing import ScriptedClient
from tests.support.stores import open_store
os.dup2(1, 2)
warnings.filterwarnings("ignore", ".*multi-threaded")
client = ScriptedClient(lambda ctx: str(len(ctx.messages)), repeat=True)
agent = Agent(client, context_providers=[open_store({address!r})])
def turn():
    print(agent.run_sync("hi", session="s").text, flush=True)
turn()
if not os.fork():
    turn()
    os._exit(0)
os.wait()
turn()
"""
    assert run_python("-W", "always", "-c", code, cwd=ROOT).split() == ["1", "3", "5"]
