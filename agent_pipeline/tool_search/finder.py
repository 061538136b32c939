"""The tool with which a model finds more tools."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from agent_pipeline import Message, Tool, ToolContext, ToolError

from .budget import SchemaBudget

_DESCRIPTION = "Find more tools. Only a few of many are on offer, so search before you conclude that none fits."
_LISTED_NAME = re.compile(r"^- ([\w-]+):", re.MULTILINE)
_LONGEST_SUMMARY = 150


class Finder(Tool):
    """Each run has its own, which carries what `ToolSearch` must remember from one model call to the next.

    Attributes:
        matches: The names of the best tools for the run's input, best first.
        added: The names of the tools that were put on offer when the run began.
        in_use: The tools that the run has called, which go before all but the best of those that are found.
        budget: That of the latest model call.
    """

    has_fixed_parameters = True

    def __init__(self, name: str, find: Callable[[str], Awaitable[list[Tool]]], *, finds_file_tools: bool) -> None:
        super().__init__(name, _DESCRIPTION, idempotent=True)
        self.matches: Sequence[str] = ()
        self.added: set[str] = set()
        self.in_use: Sequence[Tool] = ()
        self.budget: SchemaBudget | None = None
        self._find = find
        self._finds_file_tools = finds_file_tools

    @property
    def parameters(self) -> dict[str, Any]:
        query = {"type": "string", "description": "What you need to do, in a few words."}
        return {"additionalProperties": False, "properties": {"query": query}, "required": ["query"], "type": "object"}

    @property
    def takes_files(self) -> bool:
        """The model must see a file's reference before it has found the tool that takes it."""
        return self._finds_file_tools

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if arguments.keys() != {"query"} or not isinstance(arguments["query"], str):
            raise ToolError("Invalid arguments: give one, named query, which is a string.")
        return arguments

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> str:
        if not (found := await self._find(self.check(arguments)["query"])):
            return "No tool was found. Try other words."
        fitting = self.budget.fitting([found[0], *self.in_use, *found], best=found[0].name) if self.budget else found
        lines = [f"- {tool.name}: {_summary(tool)}" for tool in found if tool in fitting]
        if lines:
            lines.insert(0, "You can now call these tools:")
        if found[0] not in fitting:
            lines.append(f"The best match, {found[0].name}, is too large to offer.")
        if others := [tool.name for tool in found[1:] if tool not in fitting]:
            lines.append(f"There is no room for these. To get one, search for its name: {', '.join(others)}")
        return "\n".join(lines)

    def uses_in(self, messages: Sequence[Message]) -> list[tuple[bool, list[str]]]:
        """For each call of a tool and each search, in order: whether it is a search, and the tools' names."""
        uses: list[tuple[bool, list[str]]] = []
        searches: set[str] = set()
        for message in messages:
            uses += [(False, [call.name]) for call in message.tool_calls]
            searches.update(call.id for call in message.tool_calls if call.name == self.name)
            found = [_LISTED_NAME.findall(result.text) for result in message.tool_results if result.call_id in searches]
            uses += [(True, names) for names in found if names]
        return uses


def _summary(tool: Tool) -> str:
    return " ".join(tool.description.split())[:_LONGEST_SUMMARY]
