"""From a function's signature and docstring to a JSON Schema, and from a model's arguments back to a call."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from copy import deepcopy
from functools import cached_property, partial
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin, get_type_hints

from ..values.errors import ToolError
from ..values.parts import json_value
from ..values.schemas import describe_errors, json_schema
from .docstrings import read_docstring
from .file_parameters import by_reference
from .plain_parameters import is_plain, plain_schema, plain_validator
from .tool import Tool, ToolContext

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError
    from pydantic_core import SchemaValidator


class Signature:
    """Annotations are read on first use, since they may name classes that are defined after the function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source = inspect.unwrap(function.func if isinstance(function, partial) else function)
        if not callable(function):
            raise TypeError(f"{function!r} is not a function. To name a tool, write @tool(name=...).")
        if isinstance(self._source, Tool):
            raise TypeError(f"Wrap {self._source.name}.function in place of the tool, and give its settings anew.")
        self.owner: type = object  # The class of a method, whose names its annotations may use.
        self.name: str = getattr(self._source, "__name__", type(self._source).__name__)
        self.description, self._parameter_docs = read_docstring(inspect.getdoc(self._source) or "")
        if inspect.isgeneratorfunction(self._source) or inspect.isasyncgenfunction(self._source):
            raise TypeError(f"{self.name} is a generator. A tool returns its whole result.")
        parameters = list(inspect.signature(function).parameters.values())
        self.is_method = bool(parameters) and parameters[0].name in ("self", "cls")
        self._fixed = function.keywords if isinstance(function, partial) else {}
        self._parameters = [
            parameter
            for parameter in parameters[self.is_method :]
            if parameter.name not in self._fixed and parameter.kind is not Parameter.VAR_POSITIONAL
        ]

    @cached_property
    def schema(self) -> dict[str, Any]:
        try:
            schema = plain_schema(self._visible) if all(map(is_plain, self._visible)) else json_schema(self._adapter)
        except Exception as error:
            from pydantic import PydanticUserError

            if not isinstance(error, PydanticUserError | NameError):
                raise
            reason = str(error).partition(". ")[0]
            raise TypeError(f"The annotations of {self.name} give no JSON Schema: {reason}") from error
        for name, hint in self._hints.items():
            if name in schema["properties"] and (description := _words_in(hint) or self._parameter_docs.get(name)):
                schema["properties"][name].setdefault("description", description)
        return schema

    @cached_property
    def result_schema(self) -> dict[str, Any] | None:
        return self._return_schema(as_written=True)

    @cached_property
    def answer_schema(self) -> dict[str, Any] | None:
        return self._return_schema(as_written=False)

    def _return_schema(self, *, as_written: bool) -> dict[str, Any] | None:
        from pydantic import PydanticUserError

        try:
            return self._result_adapter and json_schema(self._result_adapter, as_written=as_written)
        except PydanticUserError:
            return None

    def validate_result(self, value: Any) -> Any:
        from pydantic import ValidationError

        try:
            return self._result_adapter.validate_json(json.dumps(json_value(value))) if self._result_adapter else value
        except ValidationError as error:
            raise ToolError(f"Invalid answer: {describe_errors(error)}") from None

    @cached_property
    def _result_adapter(self) -> TypeAdapter[Any] | None:
        from pydantic import PydanticUserError, TypeAdapter

        annotation = getattr(self._source, "__annotations__", {}).get("return")
        try:
            return TypeAdapter(self._resolve(annotation)) if annotation else None
        except (PydanticUserError, NameError):  # A tool may return what it likes.
            return None

    @cached_property
    def takes_files(self) -> bool:
        return any(by_reference(hint) is not hint for hint in self._hints.values() if not _is_context(hint))

    def validate(self, arguments: dict[str, Any], files: dict[str, Any] | None = None) -> dict[str, Any]:
        """A reference becomes its file if `files` has it. If not, it stays a string and is added there."""
        from pydantic_core import ValidationError

        files = {} if files is None else files
        try:
            # As JSON, in which even a strict model takes a date as a string. Code may pass any objects.
            text = json.dumps(arguments)
        except TypeError:
            text = None
        try:
            if text:
                return self._validator.validate_json(text, context=files)
            return self._validator.validate_python(arguments, context=files)
        except ValidationError as error:
            if text and (mended := _with_strings_decoded(arguments, error)):
                return self.validate(mended, files)
            raise ToolError(f"Invalid arguments: {describe_errors(error)}") from None

    async def bind(self, function: Callable[..., Any], arguments: dict[str, Any], context: ToolContext) -> partial[Any]:
        references: dict[str, Any] = {}
        values = self.validate(arguments, references)
        if references:
            values = self.validate(arguments, {reference: await context.file(reference) for reference in references})
        # Ours come last, since a function that takes **kwargs lets the model pass any name.
        values = values | self._fixed | dict.fromkeys(self._context_names, context)
        positional = [values.pop(p.name) for p in self._parameters if p.kind is Parameter.POSITIONAL_ONLY]
        return partial(function, *positional, **values)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return {p.name: Any if p.annotation is p.empty else self._resolve(p.annotation) for p in self._parameters}

    @cached_property
    def _context_names(self) -> list[str]:
        return [name for name, hint in self._hints.items() if _is_context(hint)]

    @cached_property
    def _visible(self) -> list[Parameter]:
        """The parameters that the model fills in."""
        return [
            p.replace(kind=max(p.kind, Parameter.KEYWORD_ONLY), annotation=by_reference(self._hints[p.name]))
            for p in self._parameters
            if p.name not in self._context_names
        ]

    @cached_property
    def _validator(self) -> SchemaValidator | TypeAdapter[dict[str, Any]]:
        return plain_validator(self._visible) if all(map(is_plain, self._visible)) else self._adapter

    @cached_property
    def _adapter(self) -> TypeAdapter[dict[str, Any]]:
        """pydantic validates a call by making it, so it gets a stand-in that only returns its arguments."""
        from pydantic import TypeAdapter

        def collect(**arguments: Any) -> dict[str, Any]:
            return arguments

        vars(collect)["__signature__"] = inspect.Signature(self._visible)
        collect.__annotations__ = {parameter.name: parameter.annotation for parameter in self._visible}
        return TypeAdapter(collect)  # type: ignore[arg-type]

    def _resolve(self, annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        namespace = getattr(self._source, "__globals__", None) or vars(inspect.getmodule(self._source) or inspect)
        return get_type_hints(holder, namespace, vars(self.owner), include_extras=True)["hint"]


def _is_context(hint: Any) -> bool:
    """Also `ToolContext[Deps]`, and either of them within `Annotated` or a union."""
    return ToolContext in (hint, get_origin(hint)) or any(
        ToolContext in (argument, get_origin(argument)) for argument in get_args(hint)
    )


def _words_in(hint: Any) -> str:
    """The description in `Annotated[int, "How many"]`, which pydantic passes over. It may stand in a union."""
    if get_origin(hint) is Annotated:
        return " ".join(item for item in hint.__metadata__ if isinstance(item, str))
    return " ".join(filter(None, map(_words_in, get_args(hint)))) if get_origin(hint) in (Union, UnionType) else ""


def _with_strings_decoded(arguments: dict[str, Any], error: ValidationError) -> dict[str, Any] | None:
    """Some models write an object or a list as a string that holds its JSON. Only refused strings are decoded."""
    mended, is_changed = deepcopy(arguments), False
    for problem in error.errors():
        container: Any = mended
        for step in problem["loc"]:
            try:
                value = container[step]
                decoded = json.loads(value) if isinstance(value, str) else None
            except (LookupError, TypeError, ValueError, RecursionError):  # A step may also name a member of a union.
                continue
            if isinstance(decoded, dict | list) and problem["type"].endswith(("_type", "is_instance_of")):
                container[step], is_changed = decoded, True
                break
            container = value
    return mended if is_changed else None
