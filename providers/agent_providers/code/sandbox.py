"""One piece of code in a worker process of Monty, a Python interpreter that has no access to its host."""

from __future__ import annotations

import os
import subprocess
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import cache
from typing import NamedTuple

from pydantic_monty import (
    AsyncMonty,
    AsyncMontySession,
    AsyncSnapshot,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    OSPolicy,
    ResourceLimits,
)

from agent_pipeline import AgentError, ToolError

from .bounds import Bounds

CALL = "__call_tool"
"""The one function that the host gives the code. It takes a function's name, its `args` and its `kwargs`."""

# Monty starts a host's function when it is called. Wrapped like this, it starts when it is awaited, as in Python.
# It also sends what it cannot convert as text, so a forgotten `await` would mail "<coroutine object>" to someone.
# The defaults of `__plain` hold the built-ins, whose names the code or a tool may take.
_PRELUDE = f"""
__not_awaited = {{}}
def __plain(value, type=type, isinstance=isinstance, iter=iter, dict=dict, simple=(str, bytes, int, float)):
    if value is None or isinstance(value, simple):
        return value
    if isinstance(value, dict):
        return {{key: __plain(item) for key, item in value.items()}}
    if type(value).__name__ in ("coroutine", "Task", "function"):
        raise TypeError("An argument is a " + type(value).__name__ + ". Call and await it first.")
    try:
        items = iter(value)
    except TypeError:
        return value
    return [__plain(item) for item in items]
def __function(name):
    __not_awaited[name] = 0
    async def call(args, kwargs):
        __not_awaited[name] -= 1
        return await {CALL}(name, args, __plain(kwargs))
    def function(*args, **kwargs):
        __not_awaited[name] += 1
        return call(args, kwargs)
    return function
"""
_PRELUDE_FILE = "<python-input-0>"
_MOST_PRINTED = 1_000_000
_FRAMES_SHOWN = 4
_LONGEST_LINE, _LONGEST_MESSAGE = 200, 4000


class SandboxStartError(AgentError):
    """Monty's process did not start. Other code would not help, so this ends the run."""


class SandboxCopy(NamedTuple):
    interpreter: bytes
    printed: str
    printed_length: int

    @property
    def size(self) -> int:
        return len(self.interpreter) + len(self.printed)


class Sandbox:
    """Holds the start of what the code has `printed`, and in `printed_length` the length of all of it."""

    def __init__(self, session: AsyncMontySession) -> None:
        self.printed: list[str] = []
        self.printed_length = 0
        self._session = session

    async def start(self, code: str, names: Iterable[str]) -> AsyncSnapshot:
        """Define the functions with these names, and run the code until it first needs the host."""
        await self._session.feed_run("\n".join([_PRELUDE, *(f"{name} = __function({name!r})" for name in names)]))
        return await self._session.feed_start(code, print_callback=self._print)

    async def copy(self) -> SandboxCopy:
        """Copy the interpreter, which is possible while the code waits for the host."""
        return SandboxCopy(await self._session.dump(), "".join(self.printed), self.printed_length)

    async def restore(self, copy: SandboxCopy) -> AsyncSnapshot:
        """Go on from a copy, in place of `start`."""
        self.printed, self.printed_length = [copy.printed], copy.printed_length
        return await self._session.load_snapshot(copy.interpreter, print_callback=self._print)

    async def not_awaited(self) -> list[str]:
        """Once the code has ended, the functions that it has called without `await`."""
        names: list[str] = await self._session.feed_run("[name for name in __not_awaited if __not_awaited[name]]")
        return names

    def _print(self, _stream: str, text: str) -> None:
        if self.printed_length < _MOST_PRINTED:
            self.printed.append(text[: _MOST_PRINTED - self.printed_length])
        self.printed_length += len(text)


@asynccontextmanager
async def open_sandbox(bounds: Bounds, seed: str) -> AsyncIterator[Sandbox]:
    """A new process each time. It starts in milliseconds, and no user's code meets what another's has left."""
    if _first_process() != os.getpid():
        raise ToolError(
            "No code can run here, since this process was forked after code had run. "
            "Its program must fork before that, or start its processes with spawn."
        )
    limits = ResourceLimits(
        max_memory=bounds.max_memory, max_feed_duration_secs=bounds.compute_timeout, max_suspensions=2**31
    )
    policy = OSPolicy(datetime="call_host", sleep="call_host", random_start={"seed": seed})
    async with AsyncExitStack() as stack:
        try:
            pool = await stack.enter_async_context(AsyncMonty(min_processes=0, max_processes=1))
            session = await stack.enter_async_context(pool.checkout(limits=limits, os_policy=policy))
        except (OSError, RuntimeError) as error:
            raise SandboxStartError(
                "Code mode could not start the program `monty`, which runs the code. It comes with the package "
                f"pydantic-monty-runtime, and MONTY_BIN can name its path. The cause: {error}"
            ) from error
        with _killed_if_we_die(session.worker_pid):
            yield Sandbox(session)


@cache
def _first_process() -> int:
    """Monty starts threads at its first use. A forked process lacks them, and would wait for them for ever."""
    return os.getpid()


@contextmanager
def _killed_if_we_die(worker: int | None) -> Iterator[None]:
    """A worker that is computing does not notice that we were killed. A shell that reads a pipe from us does."""
    if os.name != "posix" or not os.path.exists("/bin/sh"):
        yield
        return
    command = ["/bin/sh", "-c", f"read line; kill -9 {worker}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def explain(error: MontyError) -> str:
    """A short traceback, with only the lines that the model wrote."""
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return f"The sandbox ended, as it does when code takes too much time or memory: {error}"
    frames = [frame for frame in error.traceback() if frame.filename != _PRELUDE_FILE][-_FRAMES_SHOWN:]
    lines = [f"Line {frame.line}: {(frame.source_line or '').strip()[:_LONGEST_LINE]}" for frame in frames]
    message = error.display("type-msg")
    if "'coroutine'" in message[:_LONGEST_MESSAGE]:
        message += "\nAn await is missing."
    return "\n".join([*lines, message[:_LONGEST_MESSAGE] + ("…" if len(message) > _LONGEST_MESSAGE else "")])
