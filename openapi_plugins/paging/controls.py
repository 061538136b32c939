"""The arguments that move through a list, as the document shows them. A name is only a hint."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from ..errors import OpenAPIError, choices
from ..places import Place, dotted, joined, value_at, whole_number, with_value, words_of
from ..request.inputs import Inputs
from ..schemas.views import Schema, SchemaViews, types_of
from .settings import Paging

# A `cursor` is the server's own token. `after` and `before` take a record's key, or such a token.
Role: TypeAlias = Literal["page", "offset", "cursor", "after", "before", "size", "other"]
COUNTING: tuple[Role, ...] = ("page", "offset")

_NAMES: dict[Role, str] = {
    "size": r"(page|result|query)?(size|limit)|(\w*(per|by))page|page(len|length|count)|(max|num|numberof)"
    r"(pagesize|results?|resultcount|items?|itemcount|records|rows|[a-z]*count|keys|entries)|max|count|rows|top|take|perpage",
    "page": r"(current|start)?page(number|num|no|nr|index|idx)?|pg|pagina|seite",
    "offset": r"(page|results?|record|row|item|start)?offset|skip(count|records|results|rows)?|from|begin|start"
    r"(at|index|row|record|position|pos|from|num|number|item|element)?|first(result|row|record|index|item)",
    "before": r"(page|end|ending)?before(id|key|cursor)?|(max|until)id|olderthan(id)?",
    "after": r"(page|start|starting)?after\w{0,12}|since(id|seq)?|(min|from|start|last|lastseen)(id|key)|last"
    r"|(page)?marker|newerthan(id)?|idafter",
    "cursor": r"(?!prev|end)\w*(cursor(mark|id)?|continuation(token|key)?|continue|bookmark|scrollid|startkey)"
    r"|\w*(page|paging|pagination|next|skip|resumption)(token|key|marker)|pageinfo|next(page)?",
}
_DESCRIPTIONS: dict[Role, str] = {
    "page": r"page (number|index)|(number|index) of the page|which page|pages to skip|\bpage (of \w+ )?to "
    r"(return|retrieve|fetch|get|show)|page offset",
    "offset": r"to skip|be skipped|skips? (the first|the given|this many|over)"
    r"|(index|position|number|offset) of the first"
    r"|start(ing)? (record|row|index|position)|offset (\w+ )?(into|in|of|from) the (\w+ )?(results?|list|collection)"
    r"|offset the list|offset to the start|(results?|pagination|paging) offset|offset (\w+ )?for pag",
    "size": r"page size|per page|how many|(number|amount) of (\w+ ){1,4}(to (be )?(return|retriev|fetch)|returned)"
    r"|max\w* (number|amount) of (results|items|records|entries|rows)",
    "after": r"\b(id|key|name) of the last|\blast (\w+ )?(id|key)\b|\bids? (greater|higher|larger) than",
    "before": r"\bids? (less|lower|smaller) than",
    "cursor": r"cursor|continuation|pag\w+ token|next (page|set|batch)|previous (response|call|page|request)",
}
_TIME = re.compile(r"\b(dates?|datetime|timestamps?|(?<!at a )time|epoch|iso.?8601|rfc.?3339|utc|(milli)?seconds)\b")
_OTHER_THINGS = re.compile(r"\b(time.?zone|bytes?|pixels?|characters?|title|slug|pdf|language|currency|sender)\b")
_HINT = re.compile(r"offset|\bpag(e|ing|inat)|skip|cursor|marker|continu|\b(limit|next|batch|resume|position)\b")
_NOT_PAGING = re.compile(r"sync|delta|auth|access|csrf|secret|password")
_FIRST = re.compile(
    r"\b(0|1|zero|one)[- ](?:based|indexed|ary|relative)"
    r"|(?:start(?:s|ing)?|begin(?:s|ning)?|count(?:s|ed|ing)?|numbered)"
    r" (?:at|from|with) (?:page )?`?(0|1|zero|one)\b|(?:default(?:s| value)?|first page)(?: is| to|:)? `?(0|1|zero)\b"
)
_DEFAULT = re.compile(r"default\D{0,25}(\d+(?:,\d{3})*)")
_LARGEST = re.compile(r"(?:\bmax|up to|at most|between \d+ (?:and|-)|\d+ to)(?:(?!default)\D){0,25}(\d+(?:,\d{3})*)")
_MOST_LEVELS = 3
_MOST_MEMBERS = 100


@dataclass(frozen=True, kw_only=True)
class Control:
    """An argument, or a member of one, that holds a single value.

    Attributes:
        place: Where it is among the tool's arguments.
        name: The document's name for it.
        query_name: Its name in a URL's query, if it goes there.
        is_confirmed: Whether more than a common name speaks for its role.
        first: For a page or an offset, where the counting starts. For a size, the default.
    """

    place: Place
    name: str
    query_name: str | None
    role: Role = "other"
    types: tuple[str, ...]
    description: str
    is_required: bool
    is_confirmed: bool = False
    first: int | None = None
    least: int | None = None
    most: int | None = None

    @property
    def hints_at_pages(self) -> bool:
        """Whether a word of its name or its description does."""
        text = " ".join([*words_of(self.name), self.description])
        is_other = self.types == ("boolean",) or _TIME.search(text) or _OTHER_THINGS.search(text)
        return not is_other and bool(_HINT.search(text))

    @property
    def is_bare_number(self) -> bool:
        """Whether it is an optional number of which the document says nothing, and which is no id."""
        is_id = words_of(self.name)[-1:] == ("id",)
        return "integer" in self.types and not (self.description or self.is_required or is_id)

    def given(self, arguments: Mapping[str, Any]) -> Any:
        return None if (value := value_at(arguments, self.place)) == "" else value

    def number(self, arguments: Mapping[str, Any]) -> int | None:
        return whole_number(self.given(arguments))

    def typed(self, value: Any) -> Any:
        """The value as the argument takes it, or `None`."""
        if isinstance(value, dict | list):
            return value if {"object", "array"} & {*self.types} else None
        if not self.types or ("string" in self.types and isinstance(value, str)):
            return value
        if {"integer", "number"} & {*self.types} and (isinstance(value, float) or whole_number(value) is not None):
            return value if isinstance(value, float) else int(value)
        return str(value) if "string" in self.types else None

    def set(self, arguments: Mapping[str, Any], value: Any) -> dict[str, Any]:
        changed: dict[str, Any] = with_value(dict(arguments), self.place, self.typed(value))
        return changed


class Controls:
    """The controls among one operation's arguments.

    Attributes:
        moving: The controls that choose a page, the likeliest first.
        may_page: Whether any argument might have to do with pages, even one whose role is not known.
    """

    def __init__(self, inputs: Inputs, views: SchemaViews, stated: Paging, route: str) -> None:
        candidates = list(_candidates(inputs, views))
        prefix = _vendor_prefix([joined(control.name) for control, _ in candidates])
        self.all = [_with_role(control, view, prefix) for control, view in candidates]
        roles: dict[Role, str | None] = {"page": stated.page, "offset": stated.offset, "size": stated.size}
        roles["after" if stated.key else "cursor"] = stated.cursor
        named = [self._named(name, role, route) for role, name in roles.items() if name]
        found = [each for each in self.all if each.role != "other" and all(each.place != n.place for n in named)]
        found.sort(key=lambda each: (each.role not in COUNTING, each.role == "before", not each.is_confirmed))
        self.size = next((each for each in (*named, *found) if each.role == "size"), None)
        moving = [each for each in named if each.role != "size"] or [each for each in found if each.role != "size"]
        if stated.first is not None:
            moving = [replace(each, first=stated.first) for each in moving]
        # Times are no keys, since two records may share one. They serve only where the API promises more.
        self.times = [each for each in self.all if each.role == "other" and joined(each.name) in ("before", "after")]
        self.moving = [] if stated.single_page else moving
        self.may_page = bool(self.size or moving) or any(
            each.hints_at_pages or each.is_bare_number for each in self.all
        )

    def _named(self, name: str, role: Role, route: str) -> Control:
        by_name = {dotted(each.place): each for each in self.all}
        if name not in by_name:
            raise OpenAPIError(f"paging= has {name!r}, which is no argument of {route}. {choices(name, by_name)}")
        return replace(by_name[name], role=role, is_confirmed=True)


def _candidates(inputs: Inputs, views: SchemaViews) -> Iterator[tuple[Control, Schema]]:
    def within(schema: Schema, control: Control) -> Iterator[tuple[Control, Schema]]:
        variants = [variant for variant in views.variants(schema) if types_of(variant) != ["null"]]
        view = {keyword: value for variant in reversed(variants) for keyword, value in variant.items()}
        text = control.description or view.get("description", "")
        types = tuple(name for variant in variants for name in types_of(variant) if name != "null")
        yield replace(control, types=types, description=" ".join(text[:1000].lower().split())), view
        members = view.get("properties", {}) if len(control.place) < _MOST_LEVELS else {}
        for name, member in members.items() if len(members) <= _MOST_MEMBERS else ():
            # Below an argument, only such objects as `page` and `pagination` hold controls. A filter's do not.
            if member is not False and re.search("pag|^payload$|option|param|query|request|range", control.name, re.I):
                inner = replace(control, place=(*control.place, name), description="", query_name=None)
                if control.query_name:
                    inner = replace(inner, query_name=f"{control.query_name}[{name}]" if is_deep else name)
                inner = replace(inner, name=f"page.{name}" if joined(control.name) == "page" else name)
                is_required = control.is_required and name in view.get("required", ())
                yield from within(member, replace(inner, is_required=is_required))

    for name, each in inputs.visible.items():
        is_deep = bool(each.parameter and each.parameter.encoding.style == "deepObject")
        own = Control(
            place=(name,),
            name=each.own_name,
            query_name=each.own_name if each.location == "query" else None,
            types=(),
            description=each.description or "",
            is_required=each.required,
        )
        if each.location != "server" and (each.location != "path" or re.search("page|offset|skip", name, re.I)):
            yield from within(each.schema, own)


def _vendor_prefix(names: list[str]) -> str:
    """What a size and a position both begin with, as `sysparm_limit` and `sysparm_offset` do."""
    if any(re.fullmatch(pattern, name) for name in names for role, pattern in _NAMES.items() if role != "size"):
        return ""
    for name in names:
        prefix = re.sub("(limit|max|count|pagesize|perpage)$", "", name)
        if prefix != name and any(f"{prefix}{end}" in names for end in ("offset", "start", "skip", "page")):
            return "" if _OTHER_THINGS.search(prefix) or _TIME.search(prefix) else prefix
    return ""


def _with_role(control: Control, view: Schema, prefix: str) -> Control:
    text, role = control.description, _role(control, view, prefix)
    first, least, most = (whole_number(view.get(keyword)) for keyword in ("default", "minimum", "maximum"))
    if role == "size":
        first, most = first or _number_in(_DEFAULT, text), most or _number_in(_LARGEST, text)
        most = most if most and most >= (first or 2) else None
    elif first not in (0, 1):
        first = _number_in(_FIRST, text)
        first = 1 if first is None and role == "page" and least == 1 else first
    is_confirmed = role != "other" and bool(re.search(_DESCRIPTIONS[role], text) or joined(control.name) == "skip")
    if role in ("after", "before"):
        is_confirmed = is_confirmed or "pagina" in text
    return replace(control, role=role, is_confirmed=is_confirmed, first=first, least=least, most=most)


def _role(control: Control, view: Schema, prefix: str) -> Role:
    name = re.sub(r"^(pagination|paging|pageable)(?!token|key|$)", "", joined(control.name).removeprefix(prefix))
    text = control.description
    if control.types == ("boolean",) or _NOT_PAGING.search(name) or view.get("format") in ("date", "date-time"):
        return "other"
    named = next((role for role, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)
    is_number = bool({"integer", "number"} & {*control.types})
    if {"object", "array"} & {*control.types}:
        return "cursor" if named in ("cursor", "after") else "other"
    if named in ("size", "cursor"):
        return named
    possible = [role for role in _DESCRIPTIONS if (role in (*COUNTING, "size")) == is_number or role == "after"]
    described = next((role for role in possible if re.search(_DESCRIPTIONS[role], text)), None)
    if "enum" in view or (not described and (_OTHER_THINGS.search(text) or _TIME.search(text))):
        return "other"
    if named in ("after", "before"):
        return "other" if described != "cursor" and _TIME.search(text) else named
    if named == "page":
        return "cursor" if described == "cursor" or (not is_number and "token" in text) else "page"
    if named == "offset" and not described:
        if re.search(r"\b(id|key)\b", text):
            return "after"
        if "token" in text:
            return "cursor"
        return "offset" if is_number or not re.fullmatch("from|start|begin", name) else "other"
    return "other" if _OTHER_THINGS.search(text) and not named else described or "other"


def _number_in(pattern: re.Pattern[str], text: str) -> int | None:
    if not (match := pattern.search(text)):
        return None
    word = next(filter(None, match.groups())).replace(",", "")
    return {"zero": 0, "one": 1}.get(word) if word.isalpha() else int(word[:9])
