"""The tag of a union's value. Generators do not list a tag that has a default as required, but servers need it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agent_pipeline import ToolError

from ..schemas.views import ALTERNATIVES, Schema, SchemaViews

if TYPE_CHECKING:
    from ..schemas.validation import Validator


def with_tags(value: Any, schema: Any, views: SchemaViews, validator: Validator) -> Any:
    """A copy of a valid value, with each tag that it left out."""
    if not (isinstance(value, dict | list) and isinstance(schema, dict) and schema):
        return value
    variants = views.variants(schema)
    if isinstance(value, list):
        items = [each["items"] for each in variants if "items" in each]
        return [with_tags(item, items[0], views, validator) for item in value] if len(items) == 1 else value
    ends = [
        each for each in variants if each.keys().isdisjoint(ALTERNATIVES) and "object" in each.get("type", "object")
    ]
    tags = [each["discriminator"] for each in variants if "discriminator" in each and each.keys() & ALTERNATIVES]
    if len(ends) > 1:
        ends = _likeliest(value, ends, tags, views, validator)
    for tag in tags:
        if tag not in value and (wanted := {_tag_value(each, tag, views) for each in ends}) - {None}:
            if len(wanted) > 1:
                known = " or ".join(sorted(map(repr, wanted - {None})))
                raise ToolError(f"Nothing was sent. An object needs its {tag!r}, such as {known}.")
            value = {tag: wanted.pop()} | value
    holders = [variants[0], *ends[:1]]
    properties = {name: member for each in holders for name, member in each.get("properties", {}).items()}
    others = holders[-1].get("additionalProperties")
    return {name: with_tags(member, properties.get(name, others), views, validator) for name, member in value.items()}


def _likeliest(
    value: dict[str, Any], variants: list[Schema], tags: list[str], views: SchemaViews, validator: Validator
) -> list[Schema]:
    """The alternatives that the value's tags name, or else those that it fits with most of its keys."""
    if tags and all(tag in value for tag in tags):
        return [each for each in variants if all(_tag_value(each, tag, views) in (None, value[tag]) for tag in tags)]
    fitting = [each for each in variants if not validator.problems(value, each)]
    shares = [len(value.keys() & each.get("properties", {}).keys()) for each in fitting]
    return [each for each, share in zip(fitting, shares, strict=True) if share == max(shares)]


def _tag_value(variant: Schema, tag: str, views: SchemaViews) -> str | None:
    view = views.view(variant.get("properties", {}).get(tag) or {})
    only = view["enum"][0] if len(view.get("enum", ())) == 1 else None
    value = view.get("const", only or view.get("default"))
    return value if isinstance(value, str) else None
