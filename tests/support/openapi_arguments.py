"""Arguments made from a tool's schema alone, as a model that follows it would give them."""

import math
import random

import rstr
from jsonschema import Draft202012Validator

BY_FORMAT = {
    "date": "2024-05-01",
    "date-time": "2024-05-01T08:00:00Z",
    "time": "08:00:00Z",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "uri": "https://example.com/a",
    "email": "ada@example.com",
    "ipv4": "192.0.2.1",
    "byte": "aGk=",
    "base64": "aGk=",
}


def arguments_for(schema, seed, optional):
    """`optional` is the chance that an optional property is given."""
    maker, validator = _Maker(schema, random.Random(seed), optional), Draft202012Validator(schema)
    for _ in range(30):
        if validator.is_valid(arguments := maker.make(schema, 0)):
            return arguments
        maker.optional *= 0.8
    raise AssertionError(next(validator.iter_errors(arguments)).message)


class _Maker:
    def __init__(self, root, chance, optional):
        self.root, self.chance, self.optional = root, chance, optional

    def make(self, schema, depth):
        schema = self.settled(schema if isinstance(schema, dict) else {})
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self.chance.choice([value for value in schema["enum"] if value is not None] or [None])
        types = schema.get("type") or (
            "object" if "properties" in schema else "array" if "items" in schema else "string"
        )
        kind = types if isinstance(types, str) else min(types, key="null".__eq__)
        return getattr(self, kind)(schema, depth) if kind != "null" else None

    def settled(self, schema):
        """With references followed, and one of the alternatives chosen."""
        while keyword := next((key for key in ("$ref", "anyOf", "allOf") if key in schema), None):
            schema = dict(schema)
            value = schema.pop(keyword)
            if keyword == "anyOf":
                value = [self.chance.choice([each for each in value if each.get("type") != "null"] or value)]
            for member in [self.root["$defs"][value.rpartition("/")[2]]] if keyword == "$ref" else value:
                member = self.settled(member)
                properties = schema.get("properties", {})
                for name, own in member.get("properties", {}).items():
                    properties = properties | {name: properties.get(name, {}) | own}
                required = schema.get("required", []) + member.get("required", [])
                schema |= member | ({"properties": properties} if properties else {}) | {"required": required}
        return schema

    def object(self, schema, depth):
        properties = schema.get("properties", {})
        names = [*schema.get("required", ())]
        names += [name for name in properties if self.chance.random() < self.optional / (1 + depth**2)]
        names += [*properties, "a", "b"][: schema.get("minProperties", 0)]
        other = schema.get("additionalProperties")
        return {name: self.make(properties.get(name, other), depth + 1) for name in names}

    def array(self, schema, depth):
        length = min(max(schema.get("minItems", 0), int(depth < 8)), schema.get("maxItems", math.inf))
        prefix = [self.make(item, depth + 1) for item in schema.get("prefixItems", ())]
        return prefix + [self.make(schema.get("items"), depth + 1) for _ in range(length - len(prefix))]

    def string(self, schema, depth):
        if known := BY_FORMAT.get(schema.get("format")) or BY_FORMAT.get(schema.get("contentEncoding")):
            return known
        word = f"word{self.chance.randrange(100)}".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
        checker = Draft202012Validator(schema)
        for _ in range(50):
            if word and word.isprintable() and checker.is_valid(word):
                break
            word = rstr.Xeger(self.chance).xeger(schema.get("pattern", "a"))
        return word

    def integer(self, schema, depth):
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + 1)
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - 1)
        return min(max(schema.get("multipleOf", 1), low), high)

    def number(self, schema, depth):
        low, high = (schema.get(end, schema.get(f"exclusive{end.title()}")) for end in ("minimum", "maximum"))
        return self.integer(schema, depth) if None in (low, high) or "multipleOf" in schema else (low + high) / 2

    def boolean(self, schema, depth):
        return self.chance.random() < 0.5
