"""Python functions as tools."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import copy
from functools import partial
from types import MethodType
from typing import Any, Concatenate, Generic, Protocol, Self, Unpack, cast, overload

from typing_extensions import ParamSpec, TypeVar

from .signature import Signature
from .tool import Tool, ToolContext, ToolSettings

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
Unbound = ParamSpec("Unbound")
Instance = TypeVar("Instance")


class FunctionTool(Tool, Generic[P, R]):
    """A function, sync or async, whose annotations and docstring tell the model how to call it."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        **settings: Unpack[ToolSettings],
    ) -> None:
        if isinstance(function, FunctionTool):  # A tool that is renamed keeps its guards.
            name, description = name or function.name, description or function.description
            settings = function._settings() | settings
            function = function.function
        self.function: Callable[..., Any] = function
        self._signature = Signature(function)
        super().__init__(name or self._signature.name, description or self._signature.description, **settings)

    @property
    def parameters(self) -> dict[str, Any]:
        return self._signature.schema

    @property
    def returns(self) -> dict[str, Any] | None:
        return self._signature.answer_schema if self.external else self._signature.result_schema

    @property
    def takes_files(self) -> bool:
        return self._signature.takes_files

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        from pydantic_core import to_jsonable_python

        checked: dict[str, Any] = to_jsonable_python(self._signature.validate(arguments), fallback=str)
        return checked

    def check_answer(self, value: Any) -> Any:
        return self._signature.validate_result(value)

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        work = await self._signature.bind(self.function, arguments, context)
        if inspect.iscoroutinefunction(self.function):
            return await work()
        import anyio

        # A limiter of its own: with the shared one, forty blocked tools would stall every other run.
        value = await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
        return await value if inspect.isawaitable(value) else value

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function as if it were not decorated."""
        return cast(R, self.function(*args, **kwargs))

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: FunctionTool[Concatenate[Instance, Unbound], R], instance: Instance, owner: type | None = None
    ) -> FunctionTool[Unbound, R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self._signature.is_method:
            return self
        bound = copy(self)
        bound.function = MethodType(self.function, instance)
        return bound

    def _settings(self) -> ToolSettings:
        return cast(ToolSettings, {name: getattr(self, name) for name in ToolSettings.__annotations__})


def method_tools(instance: object) -> list[FunctionTool]:
    """The methods marked `@tool`. A method that overrides one is a tool with the same settings."""
    marked: dict[str, FunctionTool] = {}
    for cls in reversed(type(instance).__mro__):
        for name, member in vars(cls).items():
            function = getattr(member, "__func__", member)  # Under @staticmethod or @classmethod.
            if isinstance(function, FunctionTool):
                function._signature.owner = cls
                marked[name] = function.__get__(type(instance) if isinstance(member, classmethod) else instance)
            elif name in marked and (base := marked.pop(name)) and callable(function):
                settings = base._settings()
                marked[name] = FunctionTool(
                    getattr(instance, name), name=base.name, description=base.description, **settings
                )
    for method in marked.values():
        _ = method.parameters  # So that a faulty annotation is reported at once.
    return list(marked.values())


class ToolDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **settings: Unpack[ToolSettings],
) -> FunctionTool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **settings: Unpack[ToolSettings]
) -> ToolDecorator: ...
def tool(function: Callable[..., Any] | None = None, /, **settings: Any) -> Any:
    """Mark a function or an agent's method as a tool, as `@tool` or `@tool(...)` with any `ToolSettings`."""
    return partial(FunctionTool, **settings) if function is None else FunctionTool(function, **settings)
