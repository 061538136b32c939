"""The base of all tools."""

from __future__ import annotations

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from logging import getLogger
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, Unpack

from ..telemetry.spans import record_exception
from ..values.errors import ToolError

if TYPE_CHECKING:
    from ..chat.run import Run
    from ..sessions.approvals import Suspension
    from ..values.documents import Hit
    from ..values.parts import ToolCall

logger = getLogger("agent_pipeline")
T = TypeVar("T")
ApprovalRule: TypeAlias = bool | Callable[[dict[str, Any]], bool]
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """What a tool may know of its run. A parameter with this annotation is filled in, and hidden from the model.

    Attributes:
        idempotency_key: Differs from call to call, and stays the same when `resume` runs a call again.
        result_chars: The length past which the result is cut. A tool can shorten its own more wisely.
    """

    session: str | None = None
    user: str | None = None
    deps: Any = field(default=None, repr=False)
    call: ToolCall | None = None
    idempotency_key: str = field(default_factory=lambda: os.urandom(16).hex())
    result_chars: int | None = None
    _run: Run | None = field(default=None, repr=False)
    _suspension: Suspension | None = field(default=None, repr=False)

    def cite(self, hits: Iterable[Hit]) -> None:
        """List passages that this call gives the model in the response's `sources`."""
        if self._run:
            self._run.cite(hits)


class ToolSettings(TypedDict, total=False):
    """What can be set on any tool.

    Attributes:
        requires_approval: `True`, or a predicate on the arguments.
        idempotent: Whether a call that was cut off may run again.
        timeout: Seconds after which a call fails.
        max_calls: The most calls in one run.
        final: Whether the result is the run's answer.
        metadata: Anything that middleware should know of the tool. The model never sees it.
    """

    requires_approval: ApprovalRule
    idempotent: bool
    timeout: float | None
    max_calls: int | None
    final: bool
    metadata: Mapping[str, Any]


class Tool(ABC):
    """Something that a model can call. A subclass gives `parameters` and writes `call`."""

    def __init__(self, name: str, description: str = "", **settings: Unpack[ToolSettings]) -> None:
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a tool: vendors take 1 to 64 of A-Z a-z 0-9 _ -. Give it a name=.")
        if unknown := settings.keys() - ToolSettings.__optional_keys__:
            raise TypeError(f"Unknown tool setting {min(unknown)!r}. Known: {', '.join(ToolSettings.__annotations__)}.")
        self.name = name
        self.description = description
        self.requires_approval = settings.get("requires_approval", False)
        self.idempotent = settings.get("idempotent", False)
        self.timeout = settings.get("timeout")
        self.max_calls = settings.get("max_calls")
        self.final = settings.get("final", False)
        self.metadata = settings.get("metadata", {})
        self._encodings: dict[Hashable, Any] = {}

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""

    @property
    def returns(self) -> dict[str, Any] | None:
        """The JSON Schema of the result, where it is known. The model never sees it."""
        return None

    @abstractmethod
    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        """Check the arguments and do the work. Raise `ToolError` to tell the model what went wrong."""

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the tool would take them, or a `ToolError`. Nobody is asked to approve a faulty call."""
        return arguments

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        """Whether this call must wait for a person. Raises `ToolError` if it could not run anyway."""
        if not self.requires_approval:
            return False
        try:
            arguments = self.check(arguments)
        except ToolError:
            raise
        except Exception as error:
            raise self.failure(error) from error
        try:
            return not callable(self.requires_approval) or bool(self.requires_approval(arguments))
        except Exception:
            logger.exception("The approval predicate of %s failed, so the call needs approval", self.name)
            return True

    async def invoke(self, arguments: Mapping[str, Any], context: ToolContext | None = None) -> Any:
        """Run the tool and return its value. Raises `ToolError` for a call that it refuses or that fails."""
        deadline = asyncio.timeout(self.timeout)
        try:
            async with deadline:
                return await self.call(dict(arguments), context or ToolContext())
        except ToolError:
            raise
        except Exception as error:
            if deadline.expired():
                raise ToolError(f"{self.name} timed out after {self.timeout} s. Its outcome is unknown.") from None
            raise self.failure(error) from error

    def failure(self, error: Exception) -> ToolError:
        """Send `error` to the log and the span. It may hold a secret, so the model learns only of the failure."""
        logger.error("The tool %s failed", self.name, exc_info=error)
        record_exception(error)
        return ToolError(f"The tool {self.name} failed.")

    def encoded(self, key: Hashable, encode: Callable[[Tool], T]) -> T:
        """`encode(self)`, computed once per key, since a client offers the same tool on every call."""
        key = (key, self.name, self.description)
        if key not in self._encodings:
            self._encodings[key] = encode(self)
        encoding: T = self._encodings[key]
        return encoding

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
