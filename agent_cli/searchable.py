"""A large API as two tools, for clients whose models cannot read hundreds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_pipeline import FunctionTool, Tool, ToolCall, ToolContext, ToolError, ToolSearch
from openapi_plugins import OpenAPITool


def behind_search(tools: Sequence[OpenAPITool]) -> list[Tool]:
    search, by_name = ToolSearch(tools), {tool.name: tool for tool in tools}

    async def find_tools(query: str, limit: int = 5) -> list[Any] | str:
        """Search the API's many tools. Gives the name and the parameters of each match, for call_tool.

        Args:
            query: What you need to do, in a few words, or a tool's name.
            limit: How many tools to give, at most 20.
        """
        if not 1 <= limit <= 20:
            raise ToolError("limit must be from 1 to 20.")
        found = [by_name[query]] if query in by_name else await search.find(query, limit=limit)
        matches = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in found]
        return matches or "No tool was found. Try other words."

    async def call_tool(name: str, context: ToolContext, arguments: dict[str, Any] | None = None) -> Any:
        """Call a tool that find_tools has given.

        Args:
            name: The tool's name.
            arguments: Its arguments, as its parameters describe them.
        """
        if name not in by_name:
            raise ToolError(f"There is no tool named {name!r}. Search with find_tools.")
        # Call it as a model would, so that the result says when there are more pages.
        call = ToolCall(context.idempotency_key, name, arguments or {})
        return await by_name[name].invoke(arguments or {}, context.replace(call=call, run=None))

    def needs_approval(call: dict[str, Any]) -> bool:
        return call["name"] in by_name and bool(by_name[call["name"]].requires_approval)

    return [
        FunctionTool(find_tools, idempotent=True, metadata={"read_only": True}),
        FunctionTool(
            call_tool,
            requires_approval=any(tool.requires_approval for tool in tools) and needs_approval,
            metadata={"read_only": all(tool.operation.is_safe for tool in tools)},
        ),
    ]
