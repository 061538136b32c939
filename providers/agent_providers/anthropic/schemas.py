"""Claude's rules for the schemas of tools and answers."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from agent_pipeline import OutputFormat, Tool
from agent_pipeline.kit.vendor import Json
from agent_pipeline.kit.vendor.json_schemas import recursive_references, strict_schema, tool_schema


def input_schema(tool: Tool, argument_name: Callable[[str], str]) -> Json:
    schema = tool_schema(tool.parameters)
    schema["properties"] = {argument_name(name): value for name, value in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = list(map(argument_name, schema["required"]))
    return schema


@lru_cache(256)
def answer_schema(output: OutputFormat) -> Json | None:
    """The schema in the form that Claude enforces, or `None` if it has no such form."""
    schema = strict_schema(output.schema, frozenset(), require_all=False)
    return schema if schema and not recursive_references(schema) else None
