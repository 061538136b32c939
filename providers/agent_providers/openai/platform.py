"""What OpenAI's APIs have in common."""

from __future__ import annotations

from functools import lru_cache

from agent_pipeline import OutputFormat, Tool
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


@lru_cache(256)
def answer_format(output: OutputFormat) -> Json:
    """Strict where the schema allows it. Otherwise the model is only shown the schema."""
    strict = strict_schema(output.schema, _ENFORCED, require_all=True)
    return {"name": output.name, "schema": strict or output.schema, "strict": strict is not None}
