"""Gemini's rules for JSON Schema. It passes over the keywords that it does not know."""

from __future__ import annotations

from functools import lru_cache

from agent_pipeline import OutputFormat
from agent_pipeline.kit.vendor import Json
from agent_pipeline.kit.vendor.json_schemas import in_words, recursive_references, references, rewritten


def gemini_schema(root: Json) -> Json:
    recursive = recursive_references(root)

    def fit(schema: Json) -> Json:
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if not all(type(value) in (str, int, float) for value in schema.get("enum", ())):
            schema = in_words(schema, {"enum"})
        if "$ref" in schema and len(schema) > 1:  # A reference must stand alone.
            schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
        if required := schema.get("required"):  # Only what is defined here, and does not lead into a loop.
            properties = schema.get("properties", {})
            kept = [
                n for n in required if n in properties and not (recursive and references(properties[n]) & recursive)
            ]
            if kept != required:
                schema = in_words(schema, {"required"}) | {"required": kept}
        return schema

    fitted: Json = rewritten(root, fit)
    return fitted


@lru_cache(256)
def answer_schema(output: OutputFormat) -> Json:
    return gemini_schema(output.schema)
