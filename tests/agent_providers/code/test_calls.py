"""Each call in the code is a real tool call."""

import asyncio

import pytest

from agent_pipeline import LimitError, Limits, ToolError, tool
from tests.support.code_mode import coder, output_of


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
