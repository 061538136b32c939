"""Offers a model the few tools that it needs, out of very many."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Sequence

from agent_pipeline import ChatContext, ContextProvider, FunctionTool, Message, Tool, ToolSource
from agent_pipeline.kit import as_tools, is_toolset, operation, take_turn
from agent_pipeline.retrieval.index import Embedder, checked_embedder, embedded
from agent_pipeline.retrieval.queries import check_sizes, checked_query, request_of

from .catalog import Catalog

_MOST_KEPT = 100  # With the rest of an agent's tools, this must stay below the 128 that OpenAI takes.
_LISTED_NAME = re.compile(r"^- ([\w-]+):", re.MULTILINE)
_LONGEST_SUMMARY = 150


class _Finder(FunctionTool):
    """The model must see a file's reference before it has found the tool that takes it."""

    finds_file_tools = False

    @property
    def takes_files(self) -> bool:
        return self.finds_file_tools


class ToolSearch(ContextProvider):
    """Offers the best tools for each request, with those that give the ids which they need, and a tool to find more.

    A tool that the model has found or called stays on offer in that session.

    Args:
        tools: Functions, tools and toolsets such as OpenAPI plugins. Do not give them to the agent as well.
        embedder: Finds tools by meaning too. It needs NumPy.
        limit: How many tools are offered for a request, and found by one search.
        name: That of the tool for finding more.
    """

    def __init__(
        self,
        tools: Iterable[ToolSource] | ToolSource,
        embedder: Embedder | None = None,
        *,
        limit: int = 10,
        name: str = "find_tools",
    ) -> None:
        check_sizes(limit=limit)
        sources = list(tools) if isinstance(tools, Iterable) else [tools]
        self._toolsets = [source for source in sources if is_toolset(source)]
        self._fixed = as_tools(source for source in sources if not is_toolset(source))
        self._embedder = checked_embedder(embedder)
        self._limit = limit
        self._finder = _Finder(self._find_tools, name=name, idempotent=True)
        self._catalog: Catalog | None = None

    @property
    def takes_files(self) -> bool:
        """Whether one of the tools does."""
        return any(tool.takes_files for tool in self._all_tools())

    async def find(self, query: str, *, limit: int = 10) -> list[Tool]:
        """At most `limit` tools, best first."""
        text, tools = checked_query(query, limit), self._all_tools()
        if not (text and tools):
            return []
        with operation("retrieval", "", {"gen_ai.data_source.id": "ToolSearch", "gen_ai.request.top_k": limit}):
            catalog, vectors = await self._catalog_of(tools), await embedded(self._embedder, [text])
            return (await asyncio.to_thread(catalog.rank, text, None if vectors is None else vectors[0]))[:limit]

    async def before_run(self, ctx: ChatContext) -> ChatContext:
        """Offer the best tools for the request, one that `tool_choice` names, and those that `resume` is to run."""
        best = await self.find(request_of(ctx), limit=self._limit)
        last_turn = [message for message in ctx.messages if message.role != "tool"][-1:]
        names = [*(tool.name for tool in best), ctx.options.tool_choice or "", *self._used_in(last_turn)]
        self._finder.finds_file_tools = await asyncio.to_thread(lambda: self.takes_files)
        return self._offer(ctx.add(tools=[self._finder]), names)

    async def before_model_call(self, ctx: ChatContext) -> ChatContext:
        """Offer what was found or called so far."""
        session = ctx.run.session if ctx.run and ctx.run.session.can_wait else None
        # Also kept in the session's notes, since compaction drops the messages that tell of them.
        key = f"tools_kept:{self._finder.name}"
        stored = session.notes.get(key, []) if session else []
        used = [*stored, *self._used_in(session.messages if session else ()), *self._used_in(ctx.messages)]
        known = {tool.name for tool in self._all_tools()}
        latest_first = [name for name in dict.fromkeys(reversed(used)) if name in known][:_MOST_KEPT]
        if session and not set(latest_first) <= set(stored):
            await session.save_notes(**{key: latest_first[::-1]})
        return self._offer(ctx, latest_first)

    async def _catalog_of(self, tools: Sequence[Tool]) -> Catalog:
        async with take_turn(id(self)):  # Runs that start together must not each embed every tool.
            if self._catalog is None or self._catalog.tools != tools:
                catalog = await asyncio.to_thread(Catalog, tools)
                catalog.vectors = await embedded(self._embedder, catalog.texts)
                self._catalog = catalog
            return self._catalog

    def _all_tools(self) -> Sequence[Tool]:
        """Toolsets are read anew each time, since a server's tools may change."""
        return as_tools([*self._fixed, *self._toolsets])

    def _offer(self, ctx: ChatContext, names: Iterable[str]) -> ChatContext:
        """In a fixed order, so that a vendor's prompt cache holds while the set stays the same."""
        missing = set(names) - {tool.name for tool in ctx.tools}
        return ctx.add(tools=[tool for tool in self._all_tools() if tool.name in missing]) if missing else ctx

    def _used_in(self, messages: Sequence[Message]) -> list[str]:
        """The names of the tools that were called or found, in order."""
        names: list[str] = []
        searches: set[str] = set()
        for message in messages:
            names += [call.name for call in message.tool_calls]
            searches.update(call.id for call in message.tool_calls if call.name == self._finder.name)
            for result in message.tool_results:
                names += _LISTED_NAME.findall(result.text) if result.call_id in searches else ()
        return names

    async def _find_tools(self, query: str) -> str:
        """Find more tools. Only a few of many are on offer, so search before you conclude that none fits.

        Args:
            query: What you need to do, in a few words.
        """
        found = await self.find(query, limit=self._limit)
        lines = [f"- {tool.name}: {' '.join(tool.description.split())[:_LONGEST_SUMMARY]}" for tool in found]
        return "\n".join(["You can now call these tools:", *lines]) if found else "No tool was found. Try other words."
