"""The arguments of an operation: what each is called, and where its value goes."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from ..document.model import BodyProperty, Content, Operation, Parameter, RequestBody, Server
from ..errors import OpenAPIError
from ..media_types import essence, kind_of
from ..naming import LONGEST_NAME
from ..options import OpenAPIOptions
from ..schemas.views import Schema, SchemaViews, has_alternatives, is_record, types_of
from .body_schemas import BodyPath, contents_of, without
from .files import is_base64, is_file
from .servers import variable_schema

_UNFIT = re.compile(r"[^A-Za-z0-9_.-]")
_MEANINGFUL = re.compile(r"[^A-Za-z0-9_.\[\]$@: /-]")  # Such as the < of `SentOn<`, which a name cannot keep.
_MOST_LEAVES = 200
_NOT_EMPTY = {"array": "minItems", "object": "minProperties"}


@dataclass(kw_only=True, eq=False)
class Input:
    """One value that a request is made of.

    Attributes:
        own_name: The name in the document; for a leaf of a flat body, with its parents where it needs them.
        path: The place in the body, which is `()` for the whole and `None` for what is not in it.
        name: The argument's name, which only this input has.
    """

    own_name: str
    location: str
    schema: Schema
    required: bool = False
    required_in_body: bool = False
    description: str | None = None
    parameter: Parameter | None = None
    path: BodyPath | None = None
    name: str = ""


class Inputs:
    """`visible` inputs are the model's, by argument name. `fixed` ones have their key in `fixed_arguments`."""

    def __init__(
        self, operation: Operation, server: Server | None, views: SchemaViews, options: OpenAPIOptions
    ) -> None:
        self._views = views
        self._options = options
        self.needs_body = bool(operation.body and operation.body.required)
        self.contents = contents_of(operation.body, views) if operation.body else {}
        self.content_type: Input | None = None
        inputs = [*map(self._of_parameter, operation.parameters), *self._of_body(operation.body), *_of_server(server)]
        _assign_names(inputs, operation)
        keys = options.get("fixed_arguments") or {}
        self.fixed = {each: key for each in inputs for key in (*_other_names(each), each.name) if key in keys}
        if any(each.path == () and each not in self.fixed for each in inputs):
            self.fixed |= self._fixed_in_payload(keys)
        self.fixed_keys = {key for each in self.fixed for key in (*_other_names(each), each.name) if key in keys}
        self._hide([each.path for each in self.fixed if each.path], inputs)
        self.visible = {each.name: each for each in inputs if each not in self.fixed}
        plain = [each for each in self.visible.values() if each.path and each.path[-1] not in self.visible]
        counts = Counter(each.path[-1] for each in plain if each.path)
        self.aliases = {
            each.path[-1]: each
            for each in plain
            if options.get("namespacing") and each.path and each.path[1:] and counts[each.path[-1]] == 1
        }

    @property
    def default_content(self) -> Content:
        return next(iter(self.contents.values()))

    @property
    def extra_properties(self) -> Schema | bool:
        """What an argument of any other name may be. It can go only into a body that asks for such properties."""
        if not self.contents or self.content_type:
            return False
        extra: Schema | bool = self._views.view(self.default_content.schema).get("additionalProperties", False)
        return extra == {} or extra

    def schema(self) -> Schema:
        """Still with the document's references."""
        properties = {name: self._shown(each) for name, each in self.visible.items()}
        has_body = any(each.path for each in self.fixed)
        required = [
            name for name, each in self.visible.items() if each.required or (has_body and each.required_in_body)
        ]
        schema: Schema = {"type": "object", "properties": properties} | ({"required": required} if required else {})
        if ring := [name for name, each in self.visible.items() if each.required_in_body and name not in required]:
            # Any argument of an optional body calls for one that is required in it, and each of those for the next.
            needs = {name: ring[0] for name, each in self.visible.items() if each.path} | dict(pairwise(ring))
            if needs := {name: other for name, other in needs.items() if name != other}:
                schema["dependentRequired"] = {name: [other] for name, other in needs.items()}
        if self.contents and not self.content_type and self.needs_body:
            least = self._views.view(self.default_content.schema).get("minProperties", 0) - has_body
            if least > 0:
                schema["minProperties"] = least + sum(self.visible[name].path is None for name in required)
        return schema | {"additionalProperties": self.extra_properties}

    def _shown(self, each: Input) -> Schema:
        """`readOnly` speaks of a property. An id's schema often has it, and serves a path parameter too."""
        schema = each.schema
        if "readOnly" in (view := self._views.view(schema)):
            schema = {keyword: value for keyword, value in view.items() if keyword != "readOnly"}
        description = each.description
        if _MEANINGFUL.search(each.own_name) and _UNFIT.sub("_", each.own_name)[-LONGEST_NAME // 2 :] in each.name:
            description = f"The API calls this `{each.own_name}`. {description or view.get('description', '')}".strip()
        if each.path and is_base64(view) and not is_file(view):
            description = f"{description or view.get('description', '')} Or a file's reference (file:...).".strip()
        return {"allOf": [schema], "description": description} if description else schema

    def _of_parameter(self, parameter: Parameter) -> Input:
        schema = parameter.schema
        if parameter.location == "path" and parameter.encoding.style:
            types = types_of(self._views.view(schema))
            if bounds := {keyword: 1 for name, keyword in _NOT_EMPTY.items() if name in types}:
                schema = {"allOf": [schema], **bounds}
        return Input(
            own_name=parameter.name or parameter.location,
            location=parameter.location,
            schema=schema,
            required=parameter.required,
            description=parameter.description,
            parameter=parameter,
            name=parameter.argument_name or "",
        )

    def _of_body(self, body: RequestBody | None) -> list[Input]:
        if not (body and self.contents):
            return []
        mode, view = self._options.get("payload", "auto"), self._views.view(self.default_content.schema)
        if mode != "single" and is_record(view):
            return list(self._of_properties(body, view, is_flat=mode == "flat"))
        may_be_empty = "object" in types_of(view) and not (view.get("required") or view.get("minProperties"))
        payload = Input(own_name="payload", location="body", schema=self._payload_schema(), path=())
        payload.required = body.required and (has_alternatives(view) or not may_be_empty)
        payload.description = " ".join(dict.fromkeys(filter(None, (body.description, view.get("description")))))
        self.content_type = Input(own_name="content_type", location="body", schema=_media_type_schema(self.contents))
        return [payload, self.content_type]

    def _payload_schema(self) -> Schema:
        """XML that only repeats the JSON is not worth its tokens, but is still taken."""
        is_json = kind_of(next(iter(self.contents))) == "json"
        schemas: list[Schema] = []
        for content in self.contents.values():
            schema = content.schema
            if is_json and "contentSchema" in schema:
                schema = {key: schema[key] for key in ("type", "description")}
            if schema not in schemas:
                schemas.append(schema)
        return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}

    def _of_properties(self, body: RequestBody, root: Schema, *, is_flat: bool) -> Iterator[Input]:
        leaves = list(self._leaves(root, body, is_flat))
        shared = Counter(path[-1] for path, _, _ in leaves)
        for path, schema, is_needed in leaves:
            edit = body._edits.get(path, BodyProperty())
            is_dotted = self._options.get("namespacing") or shared[path[-1]] > 1
            leaf = Input(own_name=".".join(path) if is_dotted else path[-1], location="body", schema=schema, path=path)
            leaf.name, leaf.description = edit.argument_name or "", edit.description
            leaf.required, leaf.required_in_body = is_needed and body.required, is_needed
            if is_needed and not body.required:
                words = edit.description or self._views.view(schema).get("description", "")
                leaf.description = f"Required if there is a body. {words}".strip()
            yield leaf

    def _leaves(self, root: Schema, body: RequestBody, is_flat: bool) -> Iterator[tuple[BodyPath, Schema, bool]]:
        """An object stays whole where it is recursive or was named, or where the leaves would be too many."""
        waiting: deque[tuple[BodyPath, Schema, bool, list[object]]] = deque([((), root, True, [root["properties"]])])
        count = 0
        while waiting:
            path, view, is_needed, ancestors = waiting.popleft()
            required = view.get("required", ())
            undeclared: Schema = {name: {} for name in required if name not in view["properties"]}
            for name, schema in (view["properties"] | undeclared).items():
                if schema is False:
                    continue
                inner, place = self._views.view(schema), (*path, name)
                has_leaves = is_record(inner) and any(member is not False for member in inner["properties"].values())
                is_branch = is_flat and has_leaves and inner["properties"] not in ancestors
                is_named = place in body._edits and body._edits[place].argument_name
                if is_branch and not is_named and (count := count + len(inner["properties"])) <= _MOST_LEAVES:
                    waiting.append((place, inner, is_needed and name in required, [*ancestors, inner["properties"]]))
                else:
                    yield place, schema, is_needed and name in required

    def _fixed_in_payload(self, keys: Collection[str]) -> dict[Input, str]:
        """A fixed property stays out of the model's reach, also where the model writes the whole body."""
        levels = [level for content in self.contents.values() for level in self._views.variants(content.schema)]
        names = {
            name for level in levels for name, schema in level.get("properties", {}).items() if schema is not False
        }
        inputs = [Input(own_name=name, location="body", schema={}, path=(name,)) for name in sorted(names)]
        return {each: key for each in inputs for key in _other_names(each) if key in keys}

    def _hide(self, paths: list[BodyPath], inputs: list[Input]) -> None:
        for content in self.contents.values():
            content.schema = without(content.schema, paths, self._views)
        for each in inputs:
            if each.path == ():
                each.schema = self._payload_schema()


def _of_server(server: Server | None) -> Iterator[Input]:
    for name, variable in server.variables.items() if server else ():
        assert server
        yield Input(
            own_name=name, location="server", schema=variable_schema(server, name), required=variable.default is None
        )


def _media_type_schema(media_types: Collection[str]) -> Schema:
    schema = {"type": "string", "description": "The media type of the payload."}
    if not any("*" in essence(each) for each in media_types):
        return schema | {"enum": list(media_types), "default": next(iter(media_types))}
    ranges = (re.escape(essence(each)).replace(r"\*", "[a-z0-9.+-]+") for each in media_types)
    return schema | {"pattern": f"^({'|'.join(ranges)})$"}


def _other_names(each: Input) -> list[str]:
    """What else `fixed_arguments` may call it, so that a clash of names in one operation cannot free it."""
    fit = _UNFIT.sub("_", each.own_name)
    leaf = [each.path[-1], ".".join(each.path)] if each.path else []
    return [*leaf, each.own_name, fit, f"{each.location}_{fit}"]


def _assign_names(inputs: list[Input], operation: Operation) -> None:
    taken: set[str] = set()
    for name in (each.name for each in inputs if each.name):
        if name in taken or _UNFIT.search(name) or len(name) > LONGEST_NAME:
            problem = "is given twice" if name in taken else f"must be 1 to {LONGEST_NAME} of A-Z a-z 0-9 _ . -"
            raise OpenAPIError(f"In {operation.id}, the argument_name {name!r} {problem}.")
        taken.add(name)
    wanted = {each: _UNFIT.sub("_", each.own_name) or "_" for each in inputs if not each.name}
    counts = Counter([*taken, *wanted.values()])
    wanted = {each: name if counts[name] == 1 else f"{each.location}_{name}" for each, name in wanted.items()}
    for each in sorted(wanted, key=lambda each: wanted[each] != each.own_name):  # Unchanged names are given first.
        each.name, number = wanted[each][-LONGEST_NAME:], 1
        while each.name in taken:
            number += 1
            each.name = f"{wanted[each]}_{number}"[-LONGEST_NAME:]
        taken.add(each.name)
