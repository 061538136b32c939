"""The arguments that are the plugin's own and never reach the API: `_all_pages`, `_fields` and `_skip`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agent_pipeline import ToolError

from ..document.model import Operation, answer_types
from ..media_types import kind_of
from ..paging.listing import Listing
from ..paging.records import find_records
from ..paging.settings import Paging
from ..places import Place
from ..request.builder import RequestBuilder
from ..schemas.views import Schema, SchemaViews
from .fields import Fields, outline, schema_at, skeleton

ALL_PAGES, FIELDS, SKIP = "_all_pages", "_fields", "_skip"


@dataclass(frozen=True)
class Wishes:
    """What one call asks of its result. `given` holds the plugin's own arguments as they came."""

    given: dict[str, Any]
    all_pages: bool = False
    fields: Fields | None = None
    skip: int = 0


class OwnArguments:
    """The plugin's own arguments of one tool. `paging` and `fields` are what the options say of its operation."""

    def __init__(
        self, builder: RequestBuilder, views: SchemaViews, paging: Paging | bool, fields: Sequence[str] | bool
    ) -> None:
        self._builder = builder
        self._views = views
        self._paging = paging
        self._fields = fields

    @cached_property
    def listing(self) -> Listing:
        stated = self._paging if isinstance(self._paging, Paging) else None
        return Listing(self._builder.operation, self._builder.inputs, self._answer, self._views, stated)

    @cached_property
    def _answer(self) -> Schema | None:
        return _answer_schema(self._builder.operation)

    @cached_property
    def _declared_place(self) -> Place | None:
        """Where the answer holds its records, according to the document."""
        with suppress(ToolError):
            is_paged = bool(self.listing.controls.moving)
            return find_records(skeleton(self._answer or {}, self._views), self._builder.operation, is_paged=is_paged)
        return None

    @cached_property
    def _record(self) -> Schema | None:
        return self._answer and schema_at(self._answer, self._declared_place or (), self._views)

    def returns(self) -> Schema | None:
        if self._answer is None or isinstance(self._fields, bool):
            return self._answer
        return Fields(self._fields, None, self._views).schema(self._answer, self._declared_place)

    @cached_property
    def schemas(self) -> dict[str, Schema]:
        """The schemas of the own arguments that the model is offered, by their names in this tool."""
        if not (self._paging or self._fields):
            return {}
        schemas: dict[str, Schema] = {}
        if self._paging and self.listing.pages:
            schemas[ALL_PAGES] = {"type": "boolean", "description": "Fetch all pages, and give one list of records."}
        names = outline(self._record, self._views) if self._fields is True else ""
        is_undescribed = self._fields is True and self._builder.operation.method == "GET" and not self._has_no_fields
        if names or is_undescribed:
            words = "Keep only these fields of each record, a nested one as a.b." + (
                f" Fields: {names}" if names else ""
            )
            schemas[FIELDS] = {"type": "array", "items": {"type": "string"}, "description": words}
        if self.listing.only_reads and (self.listing.pages or self._declared_place is not None):
            schemas[SKIP] = {"type": "integer", "description": "Only as a result's next_arguments say."}
        return {self.name(own): schema for own, schema in schemas.items()}

    def name(self, own: str) -> str:
        """An argument of the API's own keeps its name, as OData's `$skip` does. Ours then has another underscore."""
        inputs = self._builder.inputs
        return self.name(f"_{own}") if own in inputs.visible or own in inputs.fixed_keys else own

    def offers(self, own: str) -> bool:
        return self.name(own) in self.schemas

    @property
    def _has_no_fields(self) -> bool:
        """Whether the answer is known to have no fields."""
        if self._answer:
            variants = self._views.variants(self._record or {})
            variants += [self._views.view(each["items"]) for each in variants if isinstance(each.get("items"), dict)]
            return any(variant.get("type") in ("string", "integer", "number", "boolean") for variant in variants)
        media_types = answer_types(self._builder.operation)
        return bool(media_types) and not any(map(_is_json, media_types))

    def split(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], Wishes]:
        """The API's arguments, and ours. One of ours that this tool lacks stays with the API's, to be refused."""
        spelled = {self.name(own): own for own in (ALL_PAGES, FIELDS, SKIP)}
        given = {name: arguments[name] for name, own in spelled.items() if name in arguments and self._takes(own)}
        all_pages, names, skip = map(given.get, spelled)
        if not isinstance(all_pages, bool | None):
            raise ToolError(f"Nothing was sent. {ALL_PAGES} must be true or false.")
        if not (names is None or (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names))):
            raise ToolError(f'Nothing was sent. {FIELDS} must be a list of names, such as ["id", "owner.name"].')
        if not (skip is None or (type(skip) is int and skip >= 0)):
            raise ToolError(f"Nothing was sent. {SKIP} must be a whole number, 0 or more.")
        names = names if isinstance(self._fields, bool) else self._fields
        fields = Fields(names, self._record, self._views) if names else None
        rest = {name: value for name, value in arguments.items() if name not in given}
        return rest, Wishes(given, bool(all_pages), fields, skip or 0)

    def _takes(self, name: str) -> bool:
        if name == FIELDS:
            return self._fields is True
        return self.listing.only_reads and (name == SKIP or bool(self._paging))

    def affect(self, arguments: Mapping[str, Any]) -> bool:
        return not isinstance(self._fields, bool) or any(
            name.startswith("_") and name.lstrip("_") in ("all_pages", "fields", "skip") for name in arguments
        )


def _is_json(media_type: str) -> bool:
    return kind_of(media_type) == "json" or "*" in media_type


def _answer_schema(operation: Operation) -> Schema | None:
    responses = operation.responses
    for status in sorted(status for status in responses if status.startswith("2")) or responses.keys() & {"default"}:
        for media_type, content in responses[status].content.items():
            if content.schema and _is_json(media_type):
                return content.schema
    return None
