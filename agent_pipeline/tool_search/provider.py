"""The context provider that decides which tools are on offer for each model call."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial

from agent_pipeline import ChatContext, ContextProvider, Embedder, Message, Tool, ToolSource
from agent_pipeline.kit import as_tools, is_toolset, last_input, operation, take_turn
from agent_pipeline.retrieval.text import check_sizes, checked_embedder, checked_query, embedded, request_of

from .budget import SchemaBudget
from .catalog import Catalog
from .finder import Finder
from .query import ToolQuery

_MOST_KEPT = 100  # With the rest of an agent's tools, this must stay below the 128 that OpenAI takes.


class ToolSearch(ContextProvider):
    """Offers the best tools for each request, with those that give the ids which they need, and a tool to find more.

    A tool that the model has found or called stays on offer in that session, as long as there is room for it.

    Args:
        tools: Functions, tools and toolsets such as OpenAPI plugins. Do not give them to the agent as well.
        embedder: Finds tools by meaning too. It needs NumPy.
        limit: How many tools are offered for a request, and found by one search.
        max_tokens: The budget for the schemas on offer. The latest search's best match stays even if it is larger.
            Beside `Compaction`, they also leave a third of its room to the messages.
        name: That of the tool for finding more.
    """

    def __init__(
        self,
        tools: Iterable[ToolSource] | ToolSource,
        embedder: Embedder | None = None,
        *,
        limit: int = 10,
        max_tokens: int | None = None,
        name: str = "find_tools",
    ) -> None:
        check_sizes(limit=limit, **({} if max_tokens is None else {"max_tokens": max_tokens}))
        sources = list(tools) if isinstance(tools, Iterable) else [tools]
        self._toolsets = [source for source in sources if is_toolset(source)]
        self._fixed = as_tools(source for source in sources if not is_toolset(source))
        self._embedder = checked_embedder(embedder)
        self._limit = limit
        self._max_tokens = max_tokens
        self._name = name
        self._catalog: Catalog | None = None
        self._new_finder()  # So that a faulty name is reported here.

    @property
    def takes_files(self) -> bool:
        """Whether one of the tools does."""
        return any(tool.takes_files for tool in self._all_tools())

    async def find(self, query: str, *, limit: int = 10) -> list[Tool]:
        """At most `limit` tools, best first. An exact name, `operationId`, summary or route comes before all others."""
        text, tools = checked_query(query, limit), self._all_tools()
        if not (text and tools):
            return []
        with operation("retrieval", "", {"gen_ai.data_source.id": "ToolSearch", "gen_ai.request.top_k": limit}):
            catalog, asked = await self._catalog_of(tools), ToolQuery(text)
            vectors = await embedded(self._embedder, [asked.without_ids])
            return (await asyncio.to_thread(catalog.rank, asked, None if vectors is None else vectors[0]))[:limit]

    async def before_run(self, ctx: ChatContext) -> ChatContext:
        """Offer the best tools for the request, one that `tool_choice` names, and those that `resume` is to run."""
        matches = [tool.name for tool in await self.find(request_of(ctx), limit=self._limit)]
        tools = self._all_tools()
        finder = self._new_finder(finds_file_tools=bool(tools) and (await self._catalog_of(tools)).takes_files)
        finder.matches = matches
        offering = self._offer(ctx.add(tools=[finder]), finder, ())
        finder.added = {tool.name for tool in offering.tools} - {tool.name for tool in (*ctx.tools, finder)}
        return offering

    async def before_model_call(self, ctx: ChatContext) -> ChatContext:
        """Offer what was found or called so far."""
        finder = next((tool for tool in ctx.tools if isinstance(tool, Finder) and tool.name == self._name), None)
        finder = finder or self._new_finder()  # Another provider has withheld it.
        session = ctx.run.session if ctx.run and ctx.run.session.can_wait else None
        # Also kept in the session's notes, since compaction drops the messages that tell of them.
        key = f"tools_kept:{self._name}"
        stored = session.notes.get(key, []) if session else []
        uses = [*finder.uses_in(session.messages if session else ()), *finder.uses_in(ctx.messages)]
        used = [*stored, *(name for _, names in uses for name in reversed(names))]
        known = {tool.name for tool in self._all_tools()}
        latest_first = [name for name in dict.fromkeys(reversed(used)) if name in known][:_MOST_KEPT]
        if session and not set(latest_first) <= set(stored):
            await session.save_notes(**{key: latest_first[::-1]})
        return self._offer(ctx, finder, latest_first)

    def _offer(self, ctx: ChatContext, finder: Finder, kept: Sequence[str]) -> ChatContext:
        """What is new goes last and in a fixed order, so that a vendor's prompt cache holds while the set does."""
        on_offer = {tool.name for tool in ctx.tools}
        others = [tool for tool in ctx.tools if tool.name not in finder.added]
        free = {tool.name: tool for tool in self._all_tools() if tool.name in finder.added or tool.name not in on_offer}
        steps = _steps_of_run(ctx)
        uses = [(is_search, [name for name in names if name in kept]) for is_search, names in finder.uses_in(steps)]
        called = [name for is_search, names in reversed(uses) if not is_search for name in names]
        searches = [names for is_search, names in reversed(uses) if is_search]
        # One that was offered when the run began and is gone now has been withheld by another provider.
        searches.append([name for name in finder.matches if not finder.added or name in on_offer])
        best = next((names[0] for names in [*searches, kept] if names), "")
        required = [ctx.options.tool_choice or "", *_unanswered(steps)]
        wanted = [*required, best, *called, *(name for names in searches for name in names), *kept]

        finder.in_use = [free[name] for name in called if name in free]
        finder.budget = SchemaBudget(self._max_tokens, ctx.replace(tools=others), finder)
        tools = finder.budget.fitting((free[name] for name in wanted if name in free), required=required, best=best)
        chosen = {tool.name for tool in tools}
        staying = [tool for tool in ctx.tools if tool.name in chosen or tool.name not in finder.added]
        new = [tool for name, tool in free.items() if name in chosen and name not in on_offer]
        return ctx.replace(tools=[*staying, *new]) if new or len(staying) < len(ctx.tools) else ctx

    def _new_finder(self, *, finds_file_tools: bool = False) -> Finder:
        return Finder(self._name, partial(self.find, limit=self._limit), finds_file_tools=finds_file_tools)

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


def _steps_of_run(ctx: ChatContext) -> Sequence[Message]:
    """From the session where there is one, since compaction may have trimmed the request's messages."""
    return ctx.run.session.split()[2] if ctx.run and ctx.run.agent else ctx.messages[last_input(ctx.messages)[1] :]


def _unanswered(steps: Sequence[Message]) -> list[str]:
    answered = {result.call_id for message in steps for result in message.tool_results}
    return [call.name for message in steps for call in message.tool_calls if call.id not in answered]
