"""What the model is offered: a tool that runs code, and the functions that the code may call."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from weakref import WeakKeyDictionary

from agent_pipeline import (
    ChatContext,
    ContextProvider,
    Embedder,
    FunctionTool,
    Tool,
    ToolContext,
    ToolError,
    ToolSearch,
    ToolSource,
)
from agent_pipeline.kit import HostedTool, as_tools, is_toolset

from .bounds import Bounds
from .checkpoints import Checkpoints
from .execution import Execution
from .signatures import by_function_name, definition, mention

_MATCHES = 6
_SANDBOXES_PER_RUN = 3
_ROOM_FOR_BEST_MATCH, _ROOM_FOR_DETAILS = 800, 4000
_DESCRIPTION = """\
Run Python in a sandbox. You read only what it prints and its last expression. No variable outlasts a run.
{where} are predefined and async: `await f(x=1)`, keywords only, also in asyncio.gather. \
They return plain dicts and lists, or raise RuntimeError.
Missing: files, environment, network, yield, del, async with, exception subclasses, gather(return_exceptions=), \
Semaphore, wait_for, and modules (such as operator, io, uuid) other than asyncio, base64, collections, csv, datetime, \
decimal, functools, itertools, json, math, random, re, statistics, time, typing."""


class CodeMode(ContextProvider):
    """Lets the model call tools from Python code, which runs in a sandbox.

    Each call in the code is a real tool call, with function middleware, limits, a span and approvals.

    Args:
        tools: Functions, tools and toolsets such as OpenAPI plugins.
        embedder: Lets `find_functions` search by meaning too.
        max_listed: With more tools than this, the model gets `find_functions` in place of a list of them all.
        timeout: Seconds after which the code may start no further call or sleep. They begin anew on `resume`.
        compute_timeout: Seconds for which the code may compute, not counting its waits.
        max_calls: The most calls that one piece of code may make.
        max_memory: The bytes that the code may use. Its calls' arguments and results may total half as many.
    """

    def __init__(
        self,
        tools: Iterable[ToolSource] | ToolSource,
        embedder: Embedder | None = None,
        *,
        max_listed: int = 12,
        timeout: float = 45,
        compute_timeout: float = 10,
        max_calls: int = 20_000,
        max_memory: int = 200_000_000,
    ) -> None:
        sources = list(tools) if isinstance(tools, Iterable) else [tools]
        if hosted := [type(source).__name__ for source in sources if isinstance(source, HostedTool)]:
            raise TypeError(f"{hosted[0]} runs at the model's vendor, so code cannot call it. Give it to the agent.")
        # Toolsets are read anew for each run, since a server's tools may change.
        self._sources = [*filter(is_toolset, sources), *as_tools(each for each in sources if not is_toolset(each))]
        self._search = ToolSearch(self._sources, embedder)
        if not isinstance(max_listed, int) or max_listed < 0:
            raise ValueError(f"CodeMode(max_listed={max_listed!r}) must be a whole number from 0 up.")
        self._max_listed = max_listed
        self._bounds = Bounds(timeout, compute_timeout, max_calls, max_memory)
        self._finder = FunctionTool(self._find_functions, name="find_functions", idempotent=True)
        self._runner: _PythonTool | None = None

    @property
    def takes_files(self) -> bool:
        """Whether one of the tools does."""
        return self._search.takes_files

    async def before_run(self, ctx: ChatContext) -> ChatContext:
        """Offer `run_python`, with the functions' signatures or with `find_functions`."""
        functions, runner = self._functions(), self._runner
        if runner is None or runner.functions != functions:
            is_listed = len(functions) <= self._max_listed
            runner = self._runner = await asyncio.to_thread(_PythonTool, functions, self._bounds, is_listed)
        if runner.listing:
            return ctx.add(instructions=runner.listing, tools=[runner])
        return ctx.add(tools=[runner, self._finder])

    def _functions(self) -> dict[str, Tool]:
        return by_function_name(as_tools(self._sources))

    async def _find_functions(self, query: str) -> str:
        """Find functions for run_python, by a few words. A function's name gives all of its details."""
        if named := self._functions().get(query.strip()):
            return await asyncio.to_thread(definition, named, _ROOM_FOR_DETAILS)
        if not (found := await self._search.find(query, limit=_MATCHES)):
            return "No function was found. Try other words."
        best = await asyncio.to_thread(definition, found[0], _ROOM_FOR_BEST_MATCH, query)
        return "\n".join([best, *await asyncio.to_thread(list, map(mention, found[1:]))])


class _PythonTool(FunctionTool):
    """`run_python` for one set of functions. Building their schemas can be slow, so it is made in a thread."""

    resumable = True

    def __init__(self, functions: Mapping[str, Tool], bounds: Bounds, is_listed: bool) -> None:
        checkpoints = Checkpoints()
        turns: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

        async def run_python(code: str, context: ToolContext) -> str:
            if context.run is None:
                raise ToolError("Code can run only within an agent's run.")
            # A model may ask for many at once, and each may fill its memory.
            async with turns.setdefault(context.run, asyncio.Semaphore(_SANDBOXES_PER_RUN)):
                return await Execution(code, functions, bounds, checkpoints, context).run()

        where = "The functions in your instructions" if is_listed else "The functions that find_functions shows"
        super().__init__(run_python, description=_DESCRIPTION.format(where=where))
        self.functions = functions
        definitions = (definition(tool, _ROOM_FOR_DETAILS) for tool in functions.values())
        self.listing = "\n".join(["Code in run_python can call these functions:", *definitions]) if is_listed else ""
        self._takes_files = any(tool.takes_files for tool in functions.values())

    @property
    def takes_files(self) -> bool:
        return self._takes_files
