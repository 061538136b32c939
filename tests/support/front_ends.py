"""The real clients of AG-UI and the AI SDK, in one Node process."""

import asyncio
import itertools
import json
import os
import subprocess
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from tests.support.outside import ROOT, absent, program


@contextmanager
def node_clients():
    """Gives a function that opens a tab."""
    services = Path(os.environ.get("SERVICES", ROOT / ".services"))
    if not (services / "node_modules/@ag-ui/client").exists():
        absent("The clients of AG-UI and the AI SDK are absent. scripts/install-services brings them.")
    command = [program("node"), Path(__file__).parent / "peers/front_ends.mjs", services]
    numbers, waiting = itertools.count(), {}

    def read_replies():
        for line in process.stdout:
            reply = json.loads(line)
            waiting.pop(reply["id"]).set_result(reply)
        for future in waiting.values():
            future.set_exception(AssertionError("Node has ended."))

    def ask(**request):
        future = waiting[number := next(numbers)] = Future()
        print(json.dumps({"id": number, **request}), file=process.stdin, flush=True)
        return asyncio.wrap_future(future)

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        reader = threading.Thread(target=read_replies)
        reader.start()
        try:
            yield lambda *arguments, **settings: Tab(ask, *arguments, **settings)
        finally:
            process.kill()
            reader.join()


class Tab:
    """Each action gives the `messages`, `pending` and `error` that the client then holds, and the new `events`."""

    def __init__(self, ask, protocol, url, thread=None, token=None):
        self.url, self.thread = url, thread or str(uuid4())
        self.another = lambda: Tab(ask, protocol, url, self.thread, token)
        self._ask = ask
        self._known = {"tab": uuid4().hex, "protocol": protocol, "url": url, "thread": self.thread, "token": token}

    async def do(self, action, cut_after=None, **given):
        reply = await self._ask(action=action, cutAfter=cut_after, **self._known, **given)
        assert not reply["failure"], reply["failure"]
        assert not reply["warnings"], reply["warnings"]
        return SimpleNamespace(**{"error": None, **reply}, lines=list(_lines(reply["messages"])))

    async def send(self, text, **given):
        return await self.do("send", text=text, **given)

    async def decide(self, decisions, **given):
        return await self.do("decide", decisions=decisions, **given)


def _lines(messages):
    """What people see of either protocol's messages: the words, and the names of the tools that were called."""
    for message in messages:
        content = message.get("parts") or message.get("content") or []
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if part["type"] == "text" and message["role"] in ("user", "assistant"):
                yield part["text"]
            elif part["type"].startswith("tool-"):
                yield f"{part['type'].removeprefix('tool-')}()"
        yield from (f"{call['function']['name']}()" for call in message.get("toolCalls", ()))
