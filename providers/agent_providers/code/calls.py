"""The tool calls and sleeps that code has asked for, from then until it is given their outcome."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from textwrap import shorten
from typing import Any, NamedTuple

from agent_pipeline import (
    Answer,
    Approve,
    DecisionError,
    PendingCall,
    Suspended,
    Tool,
    ToolContext,
    ToolError,
    ToolResult,
)
from agent_pipeline.kit import uninterrupted

from .bounds import Bounds, CodeStopped
from .crossing import size_of
from .signatures import function_name

_AT_ONCE = 100
_LINGER_PER_OPEN_CALL = 1e-5
_FAILURES_NAMED = 5


class _Call(NamedTuple):
    tool: Tool
    arguments: dict[str, Any]


@dataclass
class Ledger:
    """What the code has asked for so far. `size` counts the bytes of arguments and results."""

    last_number: int = 0
    calls: int = 0
    size: int = 0
    unstarted: dict[int, _Call | float] = field(default_factory=dict)
    succeeded: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    first_failures: list[str] = field(default_factory=list)


class OpenCalls:
    """Each has a number, which is the same in a replay. None starts before `start`, so a replay starts none.

    Attributes:
        deadline: The `time.monotonic()` after which none may start.
        error: What keeps the code from going on, such as a `LimitError`. No call starts after it.
    """

    def __init__(self, context: ToolContext, bounds: Bounds) -> None:
        self.deadline = time.monotonic() + bounds.timeout
        self.error: Exception | None = None
        self._context, self._bounds = context, bounds
        self.ledger = Ledger()
        self._running: dict[int, asyncio.Task[None]] = {}
        self._sleeping: set[int] = set()
        self._waiting: dict[int, tuple[_Call | float, Iterable[PendingCall]]] = {}
        self._ended: dict[int, ToolResult] = {}
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._changed = asyncio.Event()

    def add_call(self, tool: Tool, arguments: dict[str, Any], size: int) -> int:
        self.ledger.calls += 1
        if self.ledger.calls > self._bounds.max_calls:
            raise CodeStopped(f"It may make at most {self._bounds.max_calls:,} calls.")
        self._hold(size)
        return self._add(_Call(tool, arguments))

    def add_sleep(self, seconds: float) -> int:
        self._sleeping.add(number := self._add(seconds))
        return number

    def _add(self, request: _Call | float) -> int:
        self.ledger.last_number += 1
        self.ledger.unstarted[self.ledger.last_number] = request
        return self.ledger.last_number

    def _hold(self, size: int) -> None:
        """Arguments and results stay in the host's memory, with the session."""
        self.ledger.size += size
        if self.ledger.size > (most := self._bounds.max_memory // 2):
            raise CodeStopped(f"The arguments and results of its calls may total at most {most:,} bytes.")

    def check_time(self, seconds_ahead: float = 0) -> None:
        if time.monotonic() + seconds_ahead > self.deadline:
            raise CodeStopped(f"Its time limit is {self._bounds.timeout:g} seconds.")

    async def replayed(self, number: int) -> ToolResult:
        """The saved outcome of one that has ended before."""
        request = self.ledger.unstarted.pop(number)
        self._sleeping.discard(number)
        return await self._call(number, request) if isinstance(request, _Call) else ToolResult("", None)

    @property
    def has_unstarted_calls(self) -> bool:
        return any(isinstance(request, _Call) for request in self.ledger.unstarted.values())

    def start(self) -> None:
        for number, request in self.ledger.unstarted.items():
            if isinstance(request, _Call):
                _check_decision(request.tool, self._context.decisions.get(_key(number)))
        for number, request in self.ledger.unstarted.items():
            self._running[number] = asyncio.create_task(self._carry_out(number, request))
        self.ledger.unstarted = {}

    async def _carry_out(self, number: int, request: _Call | float) -> None:
        try:
            if not isinstance(request, _Call):
                self.check_time(request)
                await asyncio.sleep(request)
                self._ended[number] = ToolResult("", None)
                return
            async with self._turns:
                if self.error is None:
                    self.check_time()
                    self._ended[number] = await self._call(number, request)
        except Suspended as suspended:
            self._waiting[number] = request, suspended.pending
        except Exception as error:
            self.error = error if self.error is None or isinstance(self.error, CodeStopped) else self.error
        finally:
            del self._running[number]
            self._sleeping.discard(number)
            self._changed.set()

    async def _call(self, number: int, request: _Call) -> ToolResult:
        assert self._context.invoker is not None
        if not request.tool.is_prepared:
            await asyncio.to_thread(request.tool.prepare)
        result = await self._context.invoker.call(*request, self._context, key=_key(number))
        name, ledger = function_name(request.tool), self.ledger
        (ledger.failed if result.is_error else ledger.succeeded)[name] += 1
        if result.is_error and len(ledger.first_failures) < _FAILURES_NAMED:
            arguments = ", ".join(f"{key}={repr(value)[:40]}" for key, value in request.arguments.items())
            ledger.first_failures.append(f"{name}({arguments[:200]}): {shorten(result.text[:1000], 200)}")
        self._hold(size_of(result))
        return result

    async def next_ended(self) -> dict[int, ToolResult]:
        """Those that have ended, in that order. It is empty if all that are left wait for a person."""
        while self._running and not (self._ended or self.error):
            self._changed.clear()
            await self._changed.wait()
        if len(self._running) > _AT_ONCE:
            # Waking the code takes time for each open call, so with thousands it is woken for many results at once.
            await asyncio.sleep(len(self._running) * _LINGER_PER_OPEN_CALL)
        if self.error:
            raise self.error
        ended, self._ended = self._ended, {}
        return ended

    async def finish(self) -> None:
        """Let the calls that are under way end, since to cancel one would leave its outcome unknown."""
        for number in self._sleeping & self._running.keys():
            self._running[number].cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def cancel(self) -> None:
        if tasks := list(self._running.values()):
            for task in tasks:
                task.cancel()
            await uninterrupted(asyncio.gather(*tasks, return_exceptions=True))

    def pending(self) -> list[PendingCall]:
        return [call for number in sorted(self._waiting) for call in self._waiting[number][1]]

    def paused(self) -> Ledger:
        """The ledger as a replay would leave it, once all open calls wait for a person."""
        return replace(self.ledger, unstarted={number: self._waiting[number][0] for number in sorted(self._waiting)})

    @property
    def has_unseen_failures(self) -> bool:
        """Whether a call failed after the code had ended, as the rest of a `gather` can once one call has failed."""
        return any(result.is_error for result in self._ended.values())

    def account(self) -> str:
        """What the model must know of code that has failed, so that it does not have the work done twice."""
        lines = [
            f"Calls that {words}: {', '.join(f'{name} ({count})' for name, count in counts.items())}."
            for words, counts in (
                ("succeeded and are not undone", self.ledger.succeeded),
                ("failed", self.ledger.failed),
            )
            if counts
        ]
        return "\n".join([*lines, *(f"- {failure}" for failure in self.ledger.first_failures)])


def _key(number: int) -> str:
    return f"code-{number}"


def _check_decision(tool: Tool, decision: object) -> None:
    """Check before any call starts. The invoker checks too, but by then others would have spent their decisions."""
    try:
        if isinstance(decision, Answer):
            tool.check_answer(decision.value)
        elif isinstance(decision, Approve) and decision.arguments is not None:
            tool.check(dict(decision.arguments))
    except ToolError as error:
        raise DecisionError(f"A decision does not fit {tool.name}. {error}") from None
