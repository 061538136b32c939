"""A call's arguments, checked and put in their places."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from agent_pipeline import ToolError

from ..document.model import Content
from ..errors import MOST_PROBLEMS, choices
from ..media_types import essence
from ..places import with_value
from ..schemas.views import Schema, SchemaViews, is_record, types_of
from .body_schemas import BodyPath
from .inputs import Input, Inputs

if TYPE_CHECKING:
    from ..schemas.validation import Validator


@dataclass
class Values:
    """`outside` is all that is not the body. There is a body if there is a `content`."""

    outside: dict[Input, Any] = field(default_factory=dict)
    body: Any = None
    media_type: str = ""
    content: Content | None = None


class Binder:
    def __init__(self, inputs: Inputs, views: SchemaViews, validator: Validator) -> None:
        self._inputs = inputs
        self._views = views
        self._validator = validator

    def bind(self, arguments: Mapping[str, Any], fixed: Mapping[Input, Any]) -> Values:
        """Only `arguments` are checked. What is `fixed` is the program's, and no message may show it."""
        inputs, given, problems = self._inputs, {}, []
        for name, value in arguments.items():
            each = inputs.visible.get(name) or inputs.aliases.get(name) or self._extra(name)
            if each is None:
                problems.append(f"{name[:100]!r} is not an argument. {choices(name, inputs.visible)}".rstrip("."))
            elif each.name == name or each.name not in arguments:
                given[each] = value
        values = Values({each: self._tidied(each, value) for each, value in given.items() if each.path is None})
        problems += self._check_outside(values.outside)
        values.outside |= {each: value for each, value in fixed.items() if each.path is None}
        in_body = {each.path: value for each, value in given.items() if each.path is not None}
        fixed_in_body = {
            each.path: value for each, value in fixed.items() if each.path is not None and value is not None
        }
        if in_body.get((), ...) is None and not self._inputs.needs_body:
            del in_body[()]
        if inputs.contents and (in_body or fixed_in_body or self._inputs.needs_body):
            values.media_type, values.content = self._content(values.outside, in_body.get(()))
            if not any(each.path == () for each in inputs.fixed):
                values.body = self._assembled(in_body, values.content.schema)
                problems += self._check_body(values.body, values.content.schema, in_body)
        if problems:
            sentences = [text if text.endswith("?") else f"{text}." for text in dict.fromkeys(problems[:MOST_PROBLEMS])]
            raise ToolError(f"Nothing was sent. {' '.join(sentences)}")
        for path, value in fixed_in_body.items():
            if isinstance(values.body, dict) or not path:
                values.body = with_value(values.body, path, value)
        return values

    def _extra(self, name: str) -> Input | None:
        if self._inputs.extra_properties is False or name in self._inputs.fixed_keys:
            return None
        if name in self._views.view(self._inputs.default_content.schema)["properties"]:
            return None
        return Input(own_name=name, name=name, location="body", schema={}, path=(name,))

    def _tidied(self, each: Input, value: Any) -> Any:
        """JSON Schema takes 3.0 for an integer, and no server does in a URL."""
        is_whole = isinstance(value, float) and value.is_integer()
        return int(value) if is_whole and "integer" in types_of(self._views.view(each.schema)) else value

    def _check_outside(self, given: Mapping[Input, Any]) -> Iterator[str]:
        for name, each in self._inputs.visible.items():
            if each.required and each.path is None and each not in given:
                yield f"{name} is required"
            elif each in given and (each.required or given[each] is not None):
                for path, words in self._validator.problems(given[each], each.schema):
                    yield f"{_dotted(name, path)} {words}"

    def _content(self, outside: Mapping[Input, Any], payload: Any) -> tuple[str, Content]:
        contents = self._inputs.contents
        chosen = outside.get(self._inputs.content_type) if self._inputs.content_type else None
        if not isinstance(chosen, str):
            # The first that the payload fits, unless that is JSON written as a string by mistake.
            is_mistake = isinstance(payload, str) and payload.lstrip().startswith(("{", "["))
            options = contents.items() if len(contents) > 1 and payload is not None and not is_mistake else ()
            able = (option for option in options if not self._validator.problems(payload, option[1].schema))
            return next(able, next(iter(contents.items())))
        fitting = (content for media_type, content in contents.items() if fnmatchcase(chosen, essence(media_type)))
        return chosen, contents.get(chosen) or next(fitting, self._inputs.default_content)

    def _assembled(self, in_body: Mapping[BodyPath, Any], schema: Schema) -> Any:
        body: Any = {}
        for path, value in in_body.items():
            body = with_value(body, path, value)
        leaves = [each.path for each in (*self._inputs.visible.values(), *self._inputs.fixed) if each.path]
        self._add_required_branches(body, schema, {path[:end] for path in leaves for end in range(1, len(path))}, ())
        return body

    def _add_required_branches(self, value: Any, schema: Schema, branches: set[BodyPath], path: BodyPath) -> None:
        """The model gives a flat body's leaves, and so cannot give an empty object."""
        view = self._views.view(schema)
        for name in view["properties"] if branches and is_record(view) else ():
            if (*path, name) in branches and (name in value or name in view.get("required", ())):
                self._add_required_branches(
                    value.setdefault(name, {}), view["properties"][name], branches, (*path, name)
                )

    def _check_body(self, body: Any, schema: Schema, in_body: Mapping[BodyPath, Any]) -> Iterator[str]:
        by_path: dict[Any, Input] = {each.path: each for each in self._inputs.visible.values()}
        if () in by_path and () not in in_body and by_path[()].required:
            yield f"{by_path[()].name} is required"
            return
        for path, words in self._validator.problems(body, schema):
            end = next((end for end in range(len(path), -1, -1) if path[:end] in by_path), None)
            yield f"{_dotted('body', path) if end is None else _dotted(by_path[path[:end]].name, path[end:])} {words}"


def _dotted(name: str, path: tuple[str | int, ...]) -> str:
    return name + "".join(f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
