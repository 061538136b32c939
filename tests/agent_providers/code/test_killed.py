"""Fault 25."""

import ast
import asyncio
import json
import signal
import threading
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from tests.support.code_processes import LABEL_40, die_after_write, finish_paying, labeller, payer, resume_labelling
from tests.support.stores import open_store


@pytest.fixture
def api():
    class Server(ThreadingHTTPServer):
        request_queue_size = 100

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.labelled.append(number := int(self.path.split("/")[2]))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"number": number}).encode())

        def log_message(self, *arguments):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        server.labelled, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def exit_code(process):
    await asyncio.to_thread(process.join)
    return process.exitcode


@pytest.mark.parametrize(("address", "is_streamed"), [("sqlite", True), ("postgres", False)], indirect=["address"])
async def test_25_code_that_labels_40_issues_is_paused_refused_once_and_killed(api, address, spawn, is_streamed):
    git, agent = labeller(api.url, store := open_store(address))
    async with git, store:
        [fifth] = (await agent.run(LABEL_40, session="s")).pending
        assert (fifth.name, fifth.arguments, api.labelled) == ("git-label", {"number": 5}, [1, 2, 3, 4])

        assert await exit_code(spawn(resume_labelling, api.url, address, {fifth.id: True})) == 0
        gathered = {call.arguments["number"]: call.id for call in await agent.pending("s")}
        assert (list(gathered), api.labelled) == (list(range(11, 31)), list(range(1, 11)))

        decisions = dict.fromkeys(gathered.values(), True) | {gathered[17]: "Not that one."}
        assert await exit_code(spawn(resume_labelling, api.url, address, decisions, 35)) == -signal.SIGKILL
        assert api.labelled[-1] == 35

        if is_streamed:
            async with agent.stream_resume("s") as stream:
                text = "".join([update.text async for update in stream])
        else:
            text = (await agent.resume("s")).text
    refused, cut_off, done = text.splitlines()
    assert refused.startswith("17 ") and "Not that one." in refused
    assert cut_off.startswith("35 ") and "unknown" in cut_off
    assert done == str([number for number in range(1, 41) if number not in (17, 35)])
    assert Counter(api.labelled) == Counter(number for number in range(1, 41) if number != 17)


async def test_25_code_that_is_killed_after_any_write_finishes_and_pays_nobody_twice(spawn, tmp_path):
    address, unknown_outcomes = str(tmp_path / "chat.db"), 0
    async with open_store(address) as store:
        for write in count():
            session, log = f"killed-{write}", tmp_path / f"{write}.log"
            if (code := await exit_code(spawn(die_after_write, write, address, session, log))) == 0:
                break
            assert code == -signal.SIGKILL
            agent = payer(store, log)
            receipts = ast.literal_eval(await finish_paying(agent, session))
            effects = defaultdict(list)
            for line in log.read_text().splitlines():
                effects[line.split()[0]].append(line.partition(" ")[2])
            assert (len(set(effects["reserve"])), await agent.get_state(session)) == (1, {"reserved": 1})
            for name, receipt in zip(("ada", "grace"), receipts, strict=True):
                assert effects[name] == [receipt] or ("unknown" in receipt and len(effects[name]) <= 1)
                unknown_outcomes += "unknown" in receipt
    assert write > 10
    assert 0 < unknown_outcomes < 6
