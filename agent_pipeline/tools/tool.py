"""The base of all tools, and what a tool knows of its call."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from logging import getLogger
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeAlias, TypedDict, Unpack, cast

from typing_extensions import TypeVar

from ..handles.run import Run
from ..handles.session import HeldSession
from ..handles.state import State
from ..values.decisions import Answer, Approve, Decision
from ..values.documents import Hit
from ..values.errors import DecisionError, ToolError
from ..values.messages import Message
from ..values.parts import Citation, Media, Progress, ToolCall, ToolResult, json_value
from ..values.references import file_reference, files_in
from ..values.responses import Emit, Update
from ..values.schemas import schema_violation

logger = getLogger("agent_pipeline")
T = TypeVar("T")
Deps = TypeVar("Deps", default=Any)
ApprovalRule: TypeAlias = bool | Callable[[dict[str, Any]], bool]
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class SupportsCall(Protocol):
    """What a tool may ask of the run's `ToolInvoker`."""

    async def call(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext, *, key: str) -> ToolResult:
        """See `ToolInvoker.call`."""


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[Deps]):
    """What a tool may know of its run. A parameter with this annotation is filled in, and hidden from the model.

    Attributes:
        idempotency_key: Differs from call to call, and stays the same when `resume` runs a call again.
        result_chars: The length past which the result is cut. A tool can shorten its own more wisely.
        state: The session's values. Changes are saved with the result, and dropped if the call fails.
        decision: The approval or the answer that this call was given, if it needed one.
        run: The run that makes the call, with its session and its tool loop. `None` outside a run.
        steps: A thread of the session for this call alone, in which a `resumable` tool saves its progress.
        decisions: After the tool has raised `Suspended`, what was decided on its pending calls.
        invoker: Makes further calls with the run's function middleware, limits, spans and approvals.
        emit: Takes updates from within the call. It is `None` unless someone listens with `nested=True`.
    """

    session: str | None = None
    user: str | None = None
    deps: Deps = field(default=cast(Any, None), repr=False)
    call: ToolCall | None = None
    idempotency_key: str = field(default_factory=lambda: os.urandom(16).hex())
    result_chars: int | None = None
    state: State = field(default_factory=State, repr=False, compare=False)
    decision: Approve | Answer | None = field(default=None, repr=False)
    run: Run | None = field(default=None, repr=False, compare=False)
    steps: HeldSession = field(default_factory=HeldSession, repr=False, compare=False)
    decisions: Mapping[str, Decision] = field(default_factory=dict, repr=False, compare=False)
    invoker: SupportsCall | None = field(default=None, repr=False, compare=False)
    emit: Emit | None = field(default=None, repr=False, compare=False)

    def cite(self, hits: Iterable[Hit | Citation]) -> None:
        """List passages that this call gives the model in the response's `sources`."""
        if self.run:
            self.run.cite(hits)

    async def report(self, text: str) -> None:
        """Tell a listener with `nested=True` how far the call has come."""
        if self.emit:
            await self.emit(Update(Progress(text)))

    async def file(self, reference: str) -> Media:
        """The file behind a reference such as `file:3fa2c1d0`, or a `ToolError` if this session has no such file."""
        known = dict(self.steps.shown_files or ())
        if reference not in known:
            for message in await self.steps.every_message():
                known |= files_in(message)
        if reference not in known:
            listed = ", ".join(f"{key} is {file!r}" for key, file in list(known.items())[-20:]) or "It has no files"
            raise ToolError(f"{reference[:100]!r} is not the reference of a file in this conversation. {listed}.")
        return known[reference]

    async def keep_file(self, file: Media) -> str:
        """Save a file with the session, where no model reads it, and return its reference."""
        if file.data is None:
            raise ValueError(f"{file!r} is a URL. Only a file that holds its bytes has a reference.")
        kept, reference = self.steps.root.thread("files by reference", kept=True), file_reference(file)
        if not any(reference in files_in(message) for message in kept.messages):
            await kept.save([Message("user", file)])
        return reference

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        if unknown := changes.keys() - self.__dataclass_fields__.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}.")
        copy = object.__new__(type(self))  # Several times quicker than dataclasses.replace, and each call needs three.
        vars(copy).update(vars(self), **changes)
        vars(copy).pop("_decisions_by_step", None)
        return copy

    def within(self, key: str) -> Self:
        """The context for one step of this call, with a thread and decisions of its own. `key` holds no slash."""
        decisions = self._decisions_by_step.get(key, {})
        return self.replace(steps=self.steps.thread(key), decisions=decisions, emit=under_call(self.emit, key))

    @cached_property
    def _decisions_by_step(self) -> dict[str, dict[str, Decision]]:
        by_step: dict[str, dict[str, Decision]] = {}
        for call_id, decision in self.decisions.items():
            key, _, rest = call_id.partition("/")
            by_step.setdefault(key, {})[rest] = decision
        return by_step


def under_call(emit: Emit | None, call_id: str) -> Emit | None:
    """An `emit` that marks each update as coming from within the call."""
    return emit and (lambda update: emit(replace(update, call_ids=(call_id, *update.call_ids))))


class ToolSettings(TypedDict, total=False):
    """What can be set on any tool.

    Attributes:
        requires_approval: `True`, or a predicate on the arguments.
        idempotent: Whether a call that was cut off may run again.
        timeout: Seconds after which a call fails.
        max_calls: The most calls in one run.
        final: Whether the result is the run's answer.
        external: Whether a call is a question. The tool never runs, and the call waits for an `Answer`.
        metadata: Anything that middleware should know of the tool. The model never sees it.
    """

    requires_approval: ApprovalRule
    idempotent: bool
    timeout: float | None
    max_calls: int | None
    final: bool
    external: bool
    metadata: Mapping[str, Any]


class Tool(ABC):
    """Something that a model can call. A subclass gives `parameters` and writes `call`.

    Attributes:
        resumable: Set it if a call goes on from `context.steps`. `resume` then makes a call again that was cut off.
        ends_loop: Set it if no model call may follow a successful call, as after a hand-off.
        has_fixed_parameters: Set it if `parameters` never changes, which saves comparing it before each model call.
            Once such a tool is prepared, neither `is_prepared` nor `takes_files` may change.
        last_edit: Read it as `Tool.last_edit`. It is a new object after any tool is assigned a name or a description.
    """

    resumable = False
    ends_loop = False
    has_fixed_parameters = False
    external = False
    last_edit: ClassVar[object] = None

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
        self.external = settings.get("external", False)
        self.metadata = settings.get("metadata", {})
        self._encoded_from: tuple[object, ...] = ()
        self._encodings: dict[Hashable, Any] = {}

    if not TYPE_CHECKING:  # A type checker would take this to allow any attribute.

        def __setattr__(self, name: str, value: Any) -> None:
            is_edit = name in ("name", "description") and name in vars(self)
            super().__setattr__(name, value)
            if is_edit:
                Tool.last_edit = object()

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""

    @property
    def returns(self) -> dict[str, Any] | None:
        """The JSON Schema of the result, where it is known. The model never sees it."""
        return None

    @property
    def takes_files(self) -> bool:
        """Whether an argument may be a reference for `context.file`. The model is then shown each file's reference."""
        return False

    @property
    def is_prepared(self) -> bool:
        """`False` while `prepare` has work to do."""
        return True

    def prepare(self) -> None:  # noqa: B027
        """Do slow work such as building `parameters`. The tool loop calls this in a thread, unless `is_prepared`."""

    @abstractmethod
    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        """Check the arguments and do the work. Raise `ToolError` to tell the model what went wrong."""

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the tool would take them, or a `ToolError`. Nobody is asked to approve a faulty call."""
        return arguments

    def check_answer(self, value: Any) -> Any:
        """The answer to an `external` call as the tool's result, or a `ToolError` if it does not fit `returns`."""
        if self.returns and (violation := schema_violation(json_value(value), self.returns)):
            raise ToolError(f"Invalid answer: {violation}")
        return value

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        """Whether this call must wait for a person. Raises `ToolError` if it could not run anyway."""
        if not (self.requires_approval or self.external):
            return False
        try:
            arguments = self.check(arguments)
        except ToolError:
            raise
        except Exception as error:
            raise self.failure(error) from error
        try:
            return self.external or not callable(self.requires_approval) or bool(self.requires_approval(arguments))
        except Exception:
            logger.exception("The approval predicate of %s failed, so the call needs approval", self.name)
            return True

    async def invoke(self, arguments: Mapping[str, Any], context: ToolContext | None = None) -> Any:
        """Run the tool and return its value. Raises `ToolError` for a call that it refuses or that fails."""
        if self.external:
            if context is None or not isinstance(context.decision, Answer):
                raise ToolError(f"{self.name} is external: it never runs here, and its result comes as an Answer.")
            return self.check_answer(context.decision.value)
        deadline = None if self.timeout is None else asyncio.timeout(self.timeout)
        try:
            async with deadline or nullcontext():
                return await self.call(dict(arguments), context or ToolContext())
        except (ToolError, DecisionError):
            raise
        except Exception as error:
            if deadline and deadline.expired():
                raise ToolError(f"{self.name} timed out after {self.timeout} s. Its outcome is unknown.") from None
            raise self.failure(error) from error

    def failure(self, error: Exception) -> ToolError:
        """Send `error` to the log and the span. It may hold a secret, so the model learns only of the failure."""
        logger.error("The tool %s failed", self.name, exc_info=error)
        if trace := sys.modules.get("opentelemetry.trace"):  # Where nobody has imported it, there is no span.
            trace.get_current_span().record_exception(error)
        return ToolError(f"The tool {self.name} failed.")

    def encoded(self, key: Hashable, encode: Callable[[Tool], T]) -> T:
        """`encode(self)`, computed once per key until the name, the description or the parameters change."""
        source = self.name, self.description, None if self.has_fixed_parameters else self.parameters
        if source != self._encoded_from:
            self._encoded_from, self._encodings = deepcopy(source), {}
        if key not in self._encodings:
            self._encodings[key] = encode(self)
        encoding: T = self._encodings[key]
        return encoding

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
