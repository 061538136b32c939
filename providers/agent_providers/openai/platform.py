"""What OpenAI's APIs have in common."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from agent_pipeline import Citation, OutputFormat, Tool, Usage
from agent_pipeline.kit.vendor import ClientSettings, Endpoint, Json, Vendor, environment, present
from agent_pipeline.kit.vendor.json_schemas import strict_schema, tool_schema

OPENAI = Vendor("OpenAI", "https://api.openai.com/v1", "OPENAI")
TOOL_MODES = (None, "auto", "none", "required")
_ENFORCED = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}


def openai_endpoint(settings: ClientSettings) -> Endpoint:
    account = {"openai-organization": environment("OPENAI_ORG_ID"), "openai-project": environment("OPENAI_PROJECT_ID")}
    return OPENAI.endpoint(settings, present(**account))


def function(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool_schema(tool.parameters)}


def citations(annotations: Iterable[Json]) -> tuple[Citation, ...]:
    """Citations of pages and files. Chat Completions nests the fields under their type. OpenRouter adds a quote."""
    cited = [item.get(item["type"]) or item for item in annotations if str(item.get("type")).endswith("_citation")]
    return tuple(Citation(c.get("url"), c.get("title") or c.get("filename"), c.get("content") or None) for c in cited)


def token_usage(read: int, written: int, input_details: Json | None, output_details: Json | None) -> Usage:
    details = input_details or {}
    cache_writes = details.get("cache_write_tokens") or 0
    cached = details.get("cached_tokens") or 0
    if cache_writes:  # OpenRouter may count the same tokens as both.
        cached = max(min(cached, read - cache_writes), 0)
    return Usage(read, written, cached, (output_details or {}).get("reasoning_tokens") or 0, cache_writes)


@lru_cache(256)
def answer_format(output: OutputFormat) -> Json:
    """Strict where the schema allows it. Otherwise the model is only shown the schema."""
    strict = strict_schema(output.schema, _ENFORCED, require_all=True)
    return {"name": output.name, "schema": strict or output.schema, "strict": strict is not None}
