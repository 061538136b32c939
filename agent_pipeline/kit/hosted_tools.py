"""Tools that the model's vendor runs, within one model call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from agent_pipeline import Tool, ToolContext, ToolError


class HostedTool(Tool):
    """A tool that a client asks its vendor for. It is never called here, so no middleware or approval sees its calls.

    Attributes:
        extra: Fields of the vendor's own, added to its definition of the tool.
    """

    has_fixed_parameters = True

    def __init__(self, name: str, description: str, extra: Mapping[str, Any] | None = None) -> None:
        super().__init__(name, description)
        self.extra = dict(extra or ())

    @property
    def parameters(self) -> dict[str, Any]:
        """An empty schema, since the vendor describes the tool to the model."""
        return {"type": "object", "properties": {}}

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        """Reached only if a client offers this as an ordinary tool."""
        raise ToolError(f"{type(self).__name__} runs at the model's vendor, and cannot be called here.")


class WebSearch(HostedTool):
    """Lets the model search the web. What it cites is in `Text.citations` and in `response.sources`.

    Args:
        allowed_domains: If given, the only sites to search, such as `["python.org"]`.
        extra: Fields of the vendor's own, such as Anthropic's `max_uses`.
    """

    def __init__(self, *, allowed_domains: Iterable[str] = (), extra: Mapping[str, Any] | None = None) -> None:
        super().__init__("web_search", "Search the web.", extra)
        self.allowed_domains = (allowed_domains,) if isinstance(allowed_domains, str) else tuple(allowed_domains)


class CodeInterpreter(HostedTool):
    """Lets the model write and run code in the vendor's sandbox.

    Args:
        extra: Fields of the vendor's own, such as OpenAI's `container`.
    """

    def __init__(self, *, extra: Mapping[str, Any] | None = None) -> None:
        super().__init__("code_interpreter", "Write and run Python code.", extra)
