"""What makes a document hard for a model."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .document.loading import Source
from .document.model import OpenAPIDocument
from .plugin import OpenAPIPlugin
from .schemas.views import ALTERNATIVES, Schema, types_of
from .tool import OpenAPITool

_BYTES_PER_TOKEN = 4
_MANY_OPERATIONS = 30
_HUGE_SCHEMA_TOKENS = 2_000
_MOST_NAMED = 8
_VAGUE_WORD = re.compile(
    "get|post|put|patch|delete|do|run|execute|process|handle|call|action|operation|op|api|data|info|object|stuff"
    "|thing|list|create|update|new|test|main|index|default|endpoint|request|method|using|v"
)
_VAGUE_ARGUMENTS = re.compile(r"(arg|param|val|value|data|obj|var|flag|field|tmp|str|[a-pr-w])\d*", re.IGNORECASE)
_READING_VERBS = {"get", "list", "fetch", "retrieve", "find", "search", "read", "show", "query", "lookup"}
_FILLERS = {"all", "by", "a", "the", "for", "of", "v"}
_LISTS_VALUES = re.compile(
    r"\bone of(:| the following|\W+[\w-]+\W?,)|(possible|valid|allowed|accepted|supported) (values|options)"
    r"|\b(must|can) be either|[`'\"][\w-]+[`'\"],? or [`'\"][\w-]+[`'\"]",
    re.IGNORECASE,
)
_CLOSED_SETS = {"status", "state", "type", "kind", "mode", "order", "direction", "level", "priority"}
_HAS_SYNTAX = {"date", "time", "timestamp", "filter", "expression", "cron", "color", "colour", "duration", "since"}


@dataclass(frozen=True)
class Finding:
    """One thing to improve.

    Attributes:
        rule: The kind, such as `missing-description`.
        place: `"METHOD /path"`, or `"document"`.
        tokens: An estimate of what the tools concerned add to each request to the model.
    """

    rule: str
    place: str
    message: str
    tokens: int

    def __str__(self) -> str:
        return f"{self.place}: {self.message} [{self.rule}, about {self.tokens:,} tokens]"


def lint_openapi(source: OpenAPIPlugin | OpenAPIDocument | Source) -> list[Finding]:
    """Report what makes a document hard for a model. Of a plugin, only the tools that it offers are judged."""
    plugin = source if isinstance(source, OpenAPIPlugin) else OpenAPIPlugin(source)
    tokens = {tool: _tokens([tool.name, tool.description, tool.parameters]) for tool in plugin.tools}
    findings = [Finding(rule, "document", message, sum(tokens.values())) for rule, message in _of_whole(plugin)]
    for tool, cost in tokens.items():
        findings += [Finding(rule, tool.operation.route, message, cost) for rule, message in _of_tool(tool)]
    for group in _look_alikes(plugin.tools):
        message = f"{_some([tool.operation.id for tool in group])} look alike. Say in each when to use the other."
        findings.append(Finding("look-alike", group[0].operation.route, message, sum(map(tokens.__getitem__, group))))
    return findings


def _of_whole(plugin: OpenAPIPlugin) -> Iterator[tuple[str, str]]:
    if len(plugin.tools) > _MANY_OPERATIONS:
        yield (
            "too-many-operations",
            f"There are {len(plugin.tools)} operations. Choose with include=, or use ToolSearch.",
        )
    if plugin.document.url:
        yield "live-url", f"Whoever changes {plugin.document.url} changes your prompts. Keep a copy as a file."
    ids = [tool.operation.id for tool in plugin.tools if tool.operation._declares_id]
    inputs = [each for tool in plugin.tools for each in tool._builder.inputs.visible.values()]
    arguments = [each.own_name for each in inputs if each.path or each.location in ("path", "query")]
    for kind, names in (("operations", ids), ("arguments", arguments)):
        styles = {name: style for name in names if (style := _style(name))}
        usual = Counter(styles.values()).most_common(1)
        if odd := [name for name, style in styles.items() if style != usual[0][0]]:
            yield "inconsistent-names", f"Most {kind} are named in {usual[0][0]}, but not {_some(odd)}."


def _of_tool(tool: OpenAPITool) -> Iterator[tuple[str, str]]:
    operation = tool.operation
    arguments = {name: _merged(schema, tool.parameters) for name, schema in tool.parameters["properties"].items()}
    if not operation._declares_id:
        yield "vague-name", "It has no operationId. Give it a verb and a noun."
    elif all(map(_VAGUE_WORD.fullmatch, _words(operation.id))):
        yield "vague-name", f"{operation.id!r} does not say what it acts on. Give it a verb and a noun."
    if vague := [name for name in arguments if _VAGUE_ARGUMENTS.fullmatch(name)]:
        yield "vague-name", f"The names of these arguments say nothing: {_some(vague)}."
    if {*_words(f"{operation.summary} {operation.description}")} <= {*_words(operation.id)}:
        yield "missing-description", "No summary or description says more than the name does."
    if bare := [name for name, schema in arguments.items() if not schema.get("description")]:
        yield "missing-description", f"These arguments have no description: {_some(bare)}."
    texts = {name: schema for name, schema in arguments.items() if _is_free_text(schema)}
    if closed := [name for name, schema in texts.items() if _seems_closed(name, schema)]:
        yield (
            "free-string",
            f"These take any string, but seem to have a few values. List them in enum: {_some(closed)}.",
        )
    if unshown := [name for name, schema in texts.items() if name not in closed and _needs_example(name, schema)]:
        yield "missing-example", f"These have a form that an example should show: {_some(unshown)}."
    if (size := _tokens(tool.parameters)) > _HUGE_SCHEMA_TOKENS:
        yield "huge-schema", f"The arguments' schema takes about {size:,} tokens. Split the operation, or trim it."
    failures = [response for status, response in operation.responses.items() if status[:1] not in ("1", "2", "3")]
    if not any({*_words(failure.description)} - {"error", "unexpected", "default", "response"} for failure in failures):
        yield "undescribed-errors", "No failing response is described. Say what can go wrong, and what to do then."


def _look_alikes(tools: list[OpenAPITool]) -> Iterator[list[OpenAPITool]]:
    """Those whose names or summaries have the same words, but for synonyms, plurals and numbers."""
    groups: dict[frozenset[str], dict[OpenAPITool, None]] = defaultdict(dict)
    for tool in tools:
        for text in filter(None, (tool.operation.id, tool.operation.summary)):
            words = {"get" if word in _READING_VERBS else word.removesuffix("s") for word in _words(text)}
            groups[frozenset(words - _FILLERS)][tool] = None
    for group in dict.fromkeys(tuple(group) for words, group in groups.items() if words and len(group) > 1):
        named = {
            word for tool in group for word in re.findall(r"[\w./-]*\w", tool.description) if word != tool.operation.id
        }
        if not any(tool.operation.id in named for tool in group):
            yield list(group)


def _merged(schema: Schema, root: Schema) -> Schema:
    """With the keywords of its definition, and of its one alternative beside null."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]] | schema
    others = [each for keyword in ALTERNATIVES for each in schema.get(keyword, ()) if each.get("type") != "null"]
    return others[0] | schema if len(others) == 1 else schema


def _is_free_text(schema: Schema) -> bool:
    return "string" in types_of(schema) and not schema.keys() & {"enum", "const"}


def _seems_closed(name: str, schema: Schema) -> bool:
    is_named_so = name != "content_type" and bool(_CLOSED_SETS.intersection(_words(name)[-1:]))
    return "pattern" not in schema and (is_named_so or bool(_LISTS_VALUES.search(schema.get("description", ""))))


def _needs_example(name: str, schema: Schema) -> bool:
    has_form = (
        "pattern" in schema
        or schema.get("format", "uri") not in ("uri", "email", "uuid")
        or _HAS_SYNTAX.intersection(_words(name))
    )
    is_shown = re.search(r"e\.g\.|example|such as", schema.get("description", ""), re.IGNORECASE)
    return bool(has_form and not is_shown and not schema.keys() & {"examples", "default"})


def _style(name: str) -> str | None:
    """A single word fits any style."""
    for style, pattern in (
        ("snake_case", r"[a-z0-9]+(_[a-z0-9]+)+"),
        ("kebab-case", r"[a-z0-9]+(-[a-z0-9]+)+"),
        ("camelCase", r"[a-z][a-z0-9]*[A-Z][A-Za-z0-9]*"),
        ("PascalCase", r"[A-Z][a-z0-9]+[A-Z][A-Za-z0-9]*"),
    ):
        if re.fullmatch(pattern, name):
            return style
    return None


def _words(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+", text)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")


def _tokens(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":"))) // _BYTES_PER_TOKEN
