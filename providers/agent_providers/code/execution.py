"""Runs one piece of code: answers what it asks of the host, and tells the model how it ended."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from hashlib import blake2s
from typing import Any

from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncFutureSnapshot,
    AsyncSnapshot,
    ExternalSettledResult,
    MontyComplete,
    MontyError,
)

from agent_pipeline import DecisionError, LimitError, Suspended, Tool, ToolContext, ToolError, ToolResult

from .bounds import Bounds, CodeStopped
from .calls import OpenCalls
from .checkpoints import FEWEST_CALLS, Checkpoint, Checkpoints
from .crossing import arguments_as_json, for_code, from_code, size_when_parsed
from .replay import ReplayLog
from .sandbox import CALL, Sandbox, SandboxStartError, explain, open_sandbox

_SECONDS_TO_WRAP_UP = 2
_ROOM_FOR_CUT_NOTE = 100


class Execution:
    """After a pause or a crash, a new one runs the code from the top, and takes what has happened from the log."""

    _sandbox: Sandbox

    def __init__(
        self, code: str, functions: Mapping[str, Tool], bounds: Bounds, checkpoints: Checkpoints, context: ToolContext
    ) -> None:
        assert context.run is not None
        self._code, self._bounds, self._context, self._loop = code, bounds, context, context.run.loop
        self._functions = {name: functions[name] for name in re.findall(r"\w+", code) if name in functions}
        self._log, self._checkpoints = ReplayLog(context.steps), checkpoints
        self._calls = OpenCalls(context, bounds)
        self._futures: dict[int, int] = {}  # The sandbox's id for each of our numbers.
        self._woke_at = 0.0

    async def run(self) -> str:
        """What the model reads. Raises `ToolError` if the code failed, and `Suspended` if it waits for a person."""
        try:
            async with AsyncExitStack() as stack:
                step = await self._open(stack)
                try:
                    ending, has_failed = await self._to_the_end(step)
                except Exception as error:
                    ending, has_failed = await self._stop(error), True
        except SandboxStartError as error:
            self._loop.end(error)
            raise ToolError("The sandbox did not start.") from None
        finally:
            await self._calls.cancel()
        if has_failed:
            raise ToolError(self._with_printed(f"{ending}\n{self._calls.account()}".strip()))
        return self._with_printed(ending) or "The code ran. It printed nothing, and ended in no expression."

    async def _open(self, stack: AsyncExitStack) -> AsyncSnapshot | None:
        """Open the sandbox. Returns the step at which the code paused, or `None` if it must run from the top."""
        seed = self._context.idempotency_key
        if checkpoint := self._checkpoints.take(self._log.last_pause):
            self._sandbox = await stack.enter_async_context(open_sandbox(self._bounds, seed))
            with suppress(MontyError):  # Loading takes more memory than the code had.
                step = await self._sandbox.restore(checkpoint.sandbox)
                self._calls.ledger, self._futures = checkpoint.ledger, checkpoint.futures
                self._log.replay_from(checkpoint.batches)
                return step
        self._sandbox = await stack.enter_async_context(open_sandbox(self._bounds, seed))
        self._log.replay_from(0)
        return None

    async def _to_the_end(self, step: AsyncSnapshot | None) -> tuple[str, bool]:
        try:
            step = step or await self._sandbox.start(self._code, self._functions)
            while not isinstance(step, MontyComplete):
                step = await self._answer(step)
            lines, has_failed = _shown(step.output), False
            skipped = await self._sandbox.not_awaited()
            lines += [f"A call of {name} was never awaited, so it did not run." for name in skipped]
        except MontyError as error:
            lines, has_failed = [explain(error)], True
        if self._log.is_replaying:
            raise self._log.diverged(lines[0] if has_failed else "")
        await self._start_calls()
        await self._calls.finish()
        if self._calls.error:
            raise self._calls.error
        if pending := self._calls.pending():
            await self._log.save()
            raise Suspended(pending)
        if self._calls.has_unseen_failures and not has_failed:
            lines += ["Some of its calls failed after it had ended.", self._calls.account()]
        return "\n".join(lines), has_failed

    async def _stop(self, error: Exception) -> str:
        self._calls.error = self._calls.error or error
        await self._calls.finish()
        if isinstance(error, DecisionError):
            raise error
        if not isinstance(error := self._calls.error, CodeStopped):
            self._loop.end(error)  # Such as a middleware's, which ends a run when the model makes the call too.
        reason = error if isinstance(error, CodeStopped | LimitError) else "The run ended in an error."
        waiting = ", ".join(dict.fromkeys(call.name for call in self._calls.pending()))
        return f"The code was stopped. {reason}" + (waiting and f" Calls that still waited did not run: {waiting}.")

    async def _answer(self, step: AsyncSnapshot) -> AsyncSnapshot:
        assert not isinstance(step, MontyComplete)
        if self._log.is_replaying:
            self._calls.deadline = time.monotonic() + self._bounds.timeout
        if isinstance(step, AsyncFutureSnapshot):
            ended = await self._next_ended()
            self._woke_at = time.monotonic()
            return await step.resume({self._futures.pop(number): _outcome(ended[number]) for number in ended})
        if time.monotonic() > self._woke_at + _SECONDS_TO_WRAP_UP:  # Code may still use the result of a slow call.
            self._calls.check_time()
        if isinstance(step, AsyncFunctionSnapshot) and step.is_os_function:
            return await self._answer_for_system(step)
        if isinstance(step, AsyncFunctionSnapshot) and step.function_name == CALL:
            return await self._take_call(step)
        return await step.resume_auto()  # A `NameError`.

    async def _take_call(self, step: AsyncFunctionSnapshot) -> AsyncSnapshot:
        match step.args:
            case (str(name), (), dict(keywords)) if name in self._functions:
                try:
                    arguments = arguments_as_json(keywords)
                except ValueError as error:
                    return await step.resume({"exception": ValueError(f"An argument of {name} is not JSON: {error}")})
            case _:
                return await step.resume({"exception": TypeError("The function takes keywords only, as in f(x=1).")})
        self._log.expect("call", [name, blake2s(arguments.encode(), digest_size=8).hexdigest()])
        number = self._calls.add_call(self._functions[name], json.loads(arguments), size_when_parsed(arguments))
        self._futures[number] = step.call_id
        return await step.resume({"future": ...})

    async def _answer_for_system(self, step: AsyncFunctionSnapshot) -> AsyncSnapshot:
        value: Any = None
        match step.function_name:
            case "asyncio.sleep":
                self._log.expect("sleep", step.args[0])
                self._futures[self._calls.add_sleep(step.args[0])] = step.call_id
                return await step.resume({"future": ...})
            case "time.sleep":
                if not self._log.is_replaying:
                    self._calls.check_time(step.args[0])
                    await asyncio.sleep(step.args[0])
                self._log.expect("sleep", step.args[0])
            case "time.time":
                value = self._log.note("clock", time.time())
            case "datetime.now" | "date.today":
                now = datetime.fromtimestamp(self._log.note("clock", time.time()), UTC)
                if step.function_name == "date.today":
                    value = now.date()
                else:
                    value = now.astimezone(step.args[0]) if step.args[0] else now.replace(tzinfo=None)
            case _:  # Files, the environment and unknown modules. With no handler and no mount, Monty raises an error.
                return await step.resume_auto()
        return await step.resume({"return_value": value})

    async def _next_ended(self) -> dict[int, ToolResult]:
        if self._log.is_replaying:
            return {number: await self._calls.replayed(number) for number in self._log.recall("ended")}
        await self._start_calls()
        if not (ended := await self._calls.next_ended()):
            if not (pending := self._calls.pending()):
                raise CodeStopped("Its tasks wait for each other.")
            await self._log.save_pause()
            await self._keep_checkpoint()
            raise Suspended(pending)
        self._log.note("ended", list(ended))
        return ended

    async def _start_calls(self) -> None:
        if self._calls.has_unstarted_calls:
            await self._log.save()
        self._calls.start()

    async def _keep_checkpoint(self) -> None:
        if self._calls.ledger.calls >= FEWEST_CALLS:
            with suppress(MontyError):  # The code has left no memory for the copy.
                copy, ledger = await self._sandbox.copy(), self._calls.paused()
                self._checkpoints.keep(self._log.last_pause, Checkpoint(copy, ledger, self._futures, self._log.batches))

    def _with_printed(self, ending: str) -> str:
        """If the two are too long together, the printed text is cut, so that an error at the end is still read."""
        printed, length = "".join(self._sandbox.printed), self._sandbox.printed_length
        if (limit := self._context.result_chars) is not None and len(printed) + len(ending) > limit:
            printed = printed[: max(limit - len(ending) - _ROOM_FOR_CUT_NOTE, limit // 4)]
        if len(printed) < length:
            printed += f"\n[Cut: the code printed {length:,} characters. Print less.]"
        return "\n".join(filter(None, [printed.removesuffix("\n"), ending]))


def _outcome(result: ToolResult) -> ExternalSettledResult:
    if result.is_error:
        return {"exception": RuntimeError(for_code(ToolResult("", result.text)))}
    return {"return_value": for_code(result)}


def _shown(value: Any) -> list[str]:
    try:
        return [] if value is None else [str(from_code(value))]
    except ValueError as error:
        return [f"The last expression cannot be shown: {error}."]
