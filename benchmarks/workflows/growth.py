"""How the time and memory of resuming, and of a gather, grow with the number of steps."""

import gc
import time
import tracemalloc

from agent_pipeline import Answer, Workflow


async def double(number: int) -> int:
    return 2 * number


async def resume_after(steps):
    async def count(flow, text):
        total = sum([await flow.call(double, number=number) for number in range(steps)])
        await flow.ask("Go on?")
        return total

    workflow = Workflow(count)
    [call] = (await workflow.run("Go", session="s")).pending
    return workflow.resume("s", {call.id: Answer("Yes")})


async def gather_of(steps):
    """Each branch makes a call, waits for an answer, and is resumed."""

    async def branch(flow, number):
        return await flow.call(double, number=number) * await flow.ask("Times?", int)

    async def fan_out(flow, text):
        return sum(await flow.gather(*[branch(flow, number) for number in range(steps)]))

    async def both_runs():
        workflow = Workflow(fan_out)
        pending = (await workflow.run("Go", session="s")).pending
        return await workflow.resume("s", {call.id: Answer(1) for call in pending})

    return both_runs()


async def microseconds_each(prepare, steps, *, collects):
    work = await prepare(steps)
    gc.collect()
    if not collects:
        gc.disable()
    began = time.process_time()
    response = await work
    cpu = time.process_time() - began
    gc.enable()
    assert int(response.text) == steps * (steps - 1), "The sum is wrong."
    return cpu / steps * 1e6


async def peak_bytes_each(prepare, steps):
    work = await prepare(steps)
    tracemalloc.start()
    await work
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / steps


async def report_growth(smallest):
    for title, prepare, most in (("Resuming after", resume_after, 10_000), ("A gather of", gather_of, 1_000)):
        await microseconds_each(prepare, 2, collects=True)  # To warm up.
        for steps in (2, 20) if smallest else (most // 10, most):
            cpu = await microseconds_each(prepare, steps, collects=True)
            bare = await microseconds_each(prepare, steps, collects=False)
            memory = await peak_bytes_each(prepare, steps)
            each = f"{cpu:.0f} µs ({bare:.0f} without the garbage collector) and {memory:,.0f} bytes each"
            print(f"{title} {steps:,}: {each}", flush=True)
