"""Answers of servers that stray from the specification. One odd tool or block must not cost the rest."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from logging import getLogger
from typing import Any

from jsonschema import Draft7Validator, ValidationError
from mcp.types.methods import validate_server_result

logger = getLogger("agent_pipeline")

# Draft 7 allows the older forms that vendors take, and is several times quicker to check against than 2020-12.
_KEYWORDS = Draft7Validator.META_SCHEMA["properties"]
_SCHEMA_OF_SCHEMAS = Draft7Validator(
    {
        "type": ["object", "boolean"],
        "definitions": Draft7Validator.META_SCHEMA["definitions"],
        "properties": _KEYWORDS | {"$defs": _KEYWORDS["definitions"], "prefixItems": _KEYWORDS["allOf"]},
    }
)


def mend_listing(result: dict[str, Any], version: str) -> dict[str, Any]:
    """A page of tools without those that the SDK would refuse even when they are mended."""
    if not isinstance(result.get("tools"), list):
        return result
    tools = []
    for listed in result["tools"]:
        tool = {key: value for key, value in listed.items() if value} if isinstance(listed, dict) else {}
        for key in ("inputSchema", "outputSchema"):
            if isinstance(tool.get(key), dict):
                _mend_schema(tool[key])
        if isinstance(schema := tool.get("inputSchema", {}), dict):
            tool["inputSchema"] = schema | {"type": "object"}
        if not _is_valid("tools/list", version, result | {"tools": [tool]}):
            tool.pop("outputSchema", None)
            if not _is_valid("tools/list", version, result | {"tools": [tool]}):
                logger.warning("The MCP tool %.100r is left out, since its definition is not valid.", tool.get("name"))
                continue
        tools.append(tool)
    return result | {"tools": tools}


def mend_result(result: dict[str, Any], version: str) -> dict[str, Any]:
    """A tool's result with a note in place of each block that the SDK would refuse."""
    if result.get("resultType", "complete") != "complete" or _is_valid("tools/call", version, result):
        return result
    result = {key: value for key, value in result.items() if value is not None}
    content = result.get("content", [])
    blocks = []
    for block in content if isinstance(content, list) else [content]:
        if not _is_valid("tools/call", version, {"resultType": "complete", "content": [block]}):
            note = block if isinstance(block, str) else f"[A part of the result could not be read: {block!r:.300}]"
            block = {"type": "text", "text": note}
        blocks.append(block)
    return result | {"content": blocks}


def _is_valid(method: str, version: str, result: Mapping[str, Any]) -> bool:
    try:
        validate_server_result(method, version, result)
    except ValueError:
        return False
    return True


def _mend_schema(schema: dict[str, Any]) -> None:
    """Take out the keywords that are not valid, for which a vendor would refuse the whole request."""
    while paths := sorted(map(_deepest_path, _SCHEMA_OF_SCHEMAS.iter_errors(schema)), key=len):
        # Outer keywords go first, so that an object's own `required` flag is gone before it gets a list.
        for path in dict.fromkeys(paths):
            with suppress(LookupError):  # It lay within a keyword that has just been taken out.
                _mend_keyword(schema, path)


def _mend_keyword(schema: dict[str, Any], path: tuple[Any, ...]) -> None:
    holders: list[Any] = [schema]
    for step in path[:-1]:
        holders.append(holders[-1][step])
    value = holders[-1].pop(path[-1])
    if path[-2:-1] == ("properties",) and not isinstance(value, dict | bool):
        holders[-1][path[-1]] = {}
    elif path[-1] == "required" and isinstance(value, list):
        holders[-1]["required"] = list(dict.fromkeys(name for name in value if isinstance(name, str)))
    elif value is True and path[-3::2] == ("properties", "required"):  # As in draft 3.
        holders[-3].setdefault("required", []).append(path[-2])


def _deepest_path(error: ValidationError) -> tuple[Any, ...]:
    """The way to the innermost keyword that is at fault."""
    path = max([tuple(error.absolute_path), *map(_deepest_path, error.context or ())], key=len)
    while isinstance(path[-1], int):
        path = path[:-1]
    return path
