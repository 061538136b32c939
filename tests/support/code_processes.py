"""Code mode in processes that are killed, or that the operating system confines."""

import asyncio
import json
import os
import resource
import signal
import sys
from itertools import count
from pathlib import Path

from agent_pipeline import ToolContext, tool
from openapi_plugins import OpenAPIPlugin
from tests.support.code_mode import coder, output_of
from tests.support.stores import open_store

LABEL_40 = """import asyncio
async def label(number):
    try:
        return await git_label(number=number)
    except RuntimeError as error:
        print(number, error)
done = [await label(number) for number in range(1, 11)]
done += await asyncio.gather(*[label(number) for number in range(11, 31)])
done += [await label(number) for number in range(31, 41)]
[issue["number"] for issue in done if issue]"""

PAY_TWICE = """import asyncio, random, time
async def pay_for(name):
    try:
        return await pay(name=name, receipt=f"{random.random()} {time.time()}")
    except RuntimeError as error:
        return str(error)
await reserve()
await asyncio.gather(pay_for("ada"), pay_for("grace"))"""


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def labeller(url, store, dies_after=None):
    """Issues 5 and 11 to 30 need approval. It can die once the API has labelled one, before the result is saved."""

    async def deadly(ctx, call_next):
        result = await call_next(ctx)
        return _die() if ctx.arguments == {"number": dies_after} else result

    number = {"name": "number", "in": "path", "required": True, "schema": {"type": "integer"}}
    paths = {"/issues/{number}/labels": {"post": {"operationId": "label", "parameters": [number]}}}
    git = OpenAPIPlugin({"openapi": "3.1.0", "paths": paths}, name="git", server_url=url)
    git.tool("label").requires_approval = lambda arguments: arguments["number"] in (5, *range(11, 31))
    return git, coder(git, history=store, function_middleware=[deadly])


def resume_labelling(url, address, decisions, dies_after=None):
    async def main():
        git, agent = labeller(url, store := open_store(address), dies_after)
        async with git, store:
            await agent.resume("s", decisions)

    asyncio.run(main())


def payer(store, log_path):
    def log(*words):
        with open(log_path, "a") as file:
            print(*words, file=file)

    @tool(idempotent=True)
    async def reserve(context: ToolContext) -> None:
        context.state.update("reserved", lambda times: times + 1, default=0)
        log("reserve", context.idempotency_key)

    @tool(requires_approval=lambda arguments: arguments["name"] == "grace")
    async def pay(name: str, receipt: str) -> str:
        log(name, receipt)
        return receipt

    return coder(reserve, pay, history=store)


async def finish_paying(agent, session):
    has_begun = await agent.history.get_messages(session)
    response = await (agent.resume(session) if has_begun else agent.run(PAY_TWICE, session=session))
    while response.pending:
        response = await agent.resume(session, {call.id: True for call in response.pending})
    return response.text


def die_after_write(last, address, session, log_path):
    store, writes = open_store(address), count()

    def deadly(write):
        async def guarded(*arguments):
            await write(*arguments)
            if next(writes) == last:
                _die()

        return guarded

    async def main():
        async with store:
            await finish_paying(payer(store, log_path), session)

    store.save_messages, store.save_state = deadly(store.save_messages), deadly(store.save_state)
    asyncio.run(main())


def run_confined():
    """Runs the pieces of code on standard input, and prints what the model reads of each and the peak of memory.

    The limits hold for the sandbox's processes too, so that a guard that fails cannot take the machine down.
    """
    resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, 1_500_000_000))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    async def echo(value: object = None) -> object:
        return value

    async def main():
        return [await output_of(code, echo, mode=mode) for code, mode in json.load(sys.stdin)]

    outputs = asyncio.run(main())
    # This process's own ru_maxrss would include the peak of the test process that started it.
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    peaks = [own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]
    print(json.dumps({"outputs": outputs, "peak": sum(peaks) * 1024}))
