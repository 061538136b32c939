"""Each call in the code is a real tool call."""

import asyncio
import re
import subprocess
import sys

import pytest

from agent_pipeline import File, LimitError, Limits, ToolCall, ToolContext, ToolError, tool
from agent_providers.mcp import MCPTools
from tests.support.code_mode import coder, output_of
from tests.support.outside import ROOT


async def double(number: int) -> int:
    """Twice the number."""
    return 2 * number


async def test_the_model_reads_only_what_is_printed_and_the_last_expression(ask):
    def rows() -> list[dict]:
        return [{"secret": "x" * 100, "n": n} for n in range(5000)]

    response = await ask(coder(rows, double), "r = await rows()\nprint(len(r))\nawait double(number=r[-1]['n'])")
    assert response.text == "5000\n9998"
    assert "xxx" not in repr([message.to_dict() for message in response.messages])


async def test_function_middleware_sees_each_call_and_may_refuse_it():
    seen = []

    async def guard(ctx, call_next):
        seen.append((ctx.tool.name, ctx.arguments.get("number")))
        if ctx.arguments.get("number") == 13:
            raise ToolError("Not 13.")
        return await call_next(ctx)

    code = "print(await double(number=1))\ntry:\n  await double(number=13)\nexcept Exception as e:\n  print(e)"
    assert await output_of(code, double, function_middleware=[guard]) == "2\nNot 13."
    assert seen == [("run_python", None), ("double", 1), ("double", 13)]


async def test_the_calls_of_a_gather_run_at_once():
    barrier = asyncio.Barrier(20)

    @tool(timeout=20)
    async def meet(number: int) -> int:
        await barrier.wait()
        return number

    code = "import asyncio\nawait asyncio.gather(*[meet(number=n) for n in range(20)])"
    assert await output_of(code, meet) == str(list(range(20)))


async def test_past_the_limit_of_calls_the_run_ends_whatever_the_code_catches():
    made = []

    def note() -> None:
        made.append(1)

    code = "while True:\n  try:\n    await note()\n  except BaseException:\n    pass"
    with pytest.raises(LimitError):
        await output_of(code, note, limits=Limits(tool_calls=5))
    assert len(made) == 4  # `run_python` is a call too.


async def test_a_call_waits_under_its_own_name_and_the_code_goes_on():
    sent = []

    @tool(requires_approval=True)
    def send(to: str) -> str:
        sent.append(to)
        return "Sent."

    agent = coder(send, double)
    [call] = (await agent.run("n = await double(number=2)\nprint(n)\nawait send(to=f'u{n}')", session="s")).pending
    assert (call.name, call.arguments, sent) == ("send", {"to": "u4"}, [])
    assert ((await agent.resume("s", {call.id: True})).text, sent) == ("4\nSent.", ["u4"])


@pytest.mark.parametrize("value", [None, True, "123", "", 10**40, 0.1, [], {"a": [1, {"é😀\0": None}]}, "x" * 60_000])
async def test_a_result_reaches_the_code_whole_and_with_its_type(value):
    assert await output_of(f"repr(await get()) == {repr(value)!r}", tool(lambda: value, name="get")) == "True"


async def test_arguments_arrive_as_json_values():
    code = """import dataclasses, datetime
@dataclasses.dataclass
class Point:
    x: int
await show(value=[range(2), {"a": 1}.keys(), map(str, [1]), (1,), {2}, datetime.date(2030, 1, 2), Point(3)])"""

    def show(value: list) -> str:
        return repr(value)

    assert await output_of(code, show) == "[[0, 1], ['a'], ['1'], [1], [2], '2030-01-02', {'x': 3}]"


async def test_a_file_goes_from_one_call_to_the_next_by_its_reference():
    def export() -> File:
        return File(bytes(range(256)), name="all.bin")

    def upload(file: File) -> bool:
        return file.data == bytes(range(256))

    code = "file = await export()\nfile['name'], len(file['data']), await upload(file=file['reference'])"
    assert await output_of(code, export, upload) == "('all.bin', 256, True)"


async def test_a_call_has_the_runs_user_and_state_and_an_exception_keeps_its_secret():
    def visit(context: ToolContext) -> str:
        context.state.update("visits", lambda times: times + 1, default=0)
        return f"{context.user} {context.deps}"

    def crash() -> None:
        raise OSError("hunter2")

    code = "import asyncio\nprint(set(await asyncio.gather(*[visit() for _ in range(9)])))\nawait crash()"
    agent = coder(visit, crash)
    text = (await agent.run(code, session="s", user="ada", deps="db")).text
    assert text.startswith("FAILED {'ada db'}") and "crash failed" in text and "hunter2" not in text
    assert await agent.get_state("s", user="ada") == {"visits": 9}


async def test_an_error_of_a_middleware_ends_the_run_whatever_the_code_catches():
    async def guard(ctx, call_next):
        if ctx.tool.name == "double":
            raise PermissionError("Out of bounds.")
        return await call_next(ctx)

    with pytest.raises(PermissionError):
        await output_of("try: await double(number=1)\nexcept BaseException: pass", double, function_middleware=[guard])


async def test_cancelling_the_run_cancels_its_calls_and_resume_does_not_repeat_them():
    started, events = asyncio.Event(), []

    async def hang() -> None:
        events.append("started")
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    agent = coder(hang)
    task = asyncio.create_task(agent.run("await hang()", session="s"))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert "unknown" in (await agent.resume("s")).text
    assert events == ["started", "cancelled"]


async def test_a_nested_stream_shows_each_call():
    async with coder(double).stream("await double(number=await double(number=1))", nested=True) as stream:
        calls = [(update.part, len(update.call_ids)) async for update in stream if isinstance(update.part, ToolCall)]
    assert [(call.name, call.arguments, depth) for call, depth in calls[1:]] == [
        ("double", {"number": 1}, 1),
        ("double", {"number": 2}, 1),
    ]


def test_each_call_has_a_span_within_that_of_the_code():
    program = """
import asyncio
from agent_cli.trace import Trace
from tests.support.code_mode import output_of
def ping(): pass
trace = Trace.start()
asyncio.run(output_of("await ping()", ping))
trace.print()"""
    drawn = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True).stderr
    assert re.search("├── execute_tool run_python .*\n│   └── execute_tool ping ", drawn), drawn


async def test_an_mcp_tool_gives_its_structured_result():
    async with MCPTools.stdio(sys.executable, ["-m", "tests.support.peers.mcp_server"]) as server:
        assert await output_of("(await weather(city='Oslo'))['degrees'] + 1", server) == "22"
