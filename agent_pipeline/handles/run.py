"""One agent's run, as the layers within its session see it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from ..values.decisions import Decision
from ..values.documents import Hit
from ..values.messages import Message
from ..values.parts import Citation, ToolCall
from ..values.responses import AgentResponse, BaseResponse, FinishReason
from ..values.usage import NO_USAGE, Charge, excess
from .meter import Meter
from .session import HeldSession


class ToolLoop:
    """The handle on a run's tool loop. A run has one, so no second client can run its tools.

    Attributes:
        status: `free` for the first loop that comes, `running` while one has it, and `reserved` while the agent's
            context providers are at work before and after it.
        tools: The agent's tools.
        before_model_call: What the loop applies to the `ChatContext` of each model call, in order.
        room_left: Set by a provider that keeps requests within a budget. It gives the tokens that the instructions
            and tools of a `ChatContext` leave for messages.
        is_ending: Whether `end` was called.
        error: What `end` was given.
    """

    def __init__(self) -> None:
        self.status: Literal["free", "running", "reserved"] = "free"
        self.tools: Sequence[object] = ()
        self.before_model_call: Sequence[Callable[[Any], Awaitable[Any]]] = ()
        self.room_left: Callable[[Any], int] | None = None
        self.is_ending = False
        self.error: Exception | None = None

    def end(self, error: Exception | None = None) -> None:
        """Make no further model call once this turn's calls have their results. If given, `error` is then raised."""
        self.is_ending, self.error = True, self.error or error


class Run:
    """What one run has done so far. The session layer makes it, and contexts carry it as `run`.

    Attributes:
        session: The conversation that the run holds.
        meter: Its usage and limits.
        loop: Its tool loop.
        decisions: What `resume` was given. It is `None` in a new run.
        pending: The calls that the run ends with, because they wait for a person.
        agent: The raw agent that carries it out.
        client: That agent's chat client, for a context provider that needs a model.
        history: The store that the session came from, if any.
        is_lent: Whether an agent that is handed this run works in its session, whatever store that agent has.
        goes_on: Whether that agent goes on with the steps so far, and does not begin with a new input.
        has_state: `False` if it only counts usage for code outside the session, where state would be lost.
    """

    def __init__(
        self,
        session: HeldSession | None = None,
        meter: Meter | None = None,
        decisions: Mapping[str, Decision] | None = None,
    ) -> None:
        self.session = session or HeldSession()
        self.meter = meter or Meter()
        self.loop = ToolLoop()
        self.decisions = decisions
        self.pending: Sequence[ToolCall] = ()
        self.finish_reason: FinishReason = "stop"
        self.output: Any = None
        self.agent: object = None
        self.client: Any = None
        self.history: Any = None
        self.is_lent = False
        self.goes_on = False
        self.has_state = True
        self._first_step = len(self.session.saved)
        self._sources: dict[tuple[str, str], Hit | Citation] = {}
        if self.meter.on_run:
            self.meter.on_run(self)

    @property
    def messages(self) -> list[Message]:
        """The steps that the run has saved."""
        return self.session.saved[self._first_step :]

    @cached_property
    def turn(self) -> asyncio.Lock:
        """Agents that are handed this run at the same time take turns in its session."""
        return asyncio.Lock()

    def lend(self, session: HeldSession, *, goes_on: bool = False, shares_calls: bool = False) -> Run:
        """A run to hand to another agent as `ctx.run`, so that it works in `session` and within this run's limits.

        Args:
            session: This run's own, or a thread of it.
            goes_on: Whether the agent goes on with the steps so far, as the next member of a team does.
            shares_calls: Whether its model calls and tool calls count for this run too. Tokens and cost always do.
        """
        lent = Run(session, Meter(self.meter, shares_calls=shares_calls))
        lent.is_lent, lent.goes_on = True, goes_on
        return lent

    def add_usage(self, response: BaseResponse) -> None:
        """Count what a model or an agent has used for this run. A model call that is counted already is passed over."""
        self.meter.add(response.all_charges())

    def settle_usage(self, response: BaseResponse) -> None:
        """Count what the run's own final response reports beyond all that is counted."""
        if excess(response.usage, self.meter.usage) == NO_USAGE:
            return
        self.meter.add(response.charges)
        if (added := excess(response.usage, self.meter.usage)) != NO_USAGE:
            last = next(reversed(self.meter.charges), Charge("", NO_USAGE))
            self.meter.add([Charge(last.model, added, last.provider, last.prices)])

    def cite(self, hits: Iterable[Hit | Citation]) -> None:
        """List passages that a model was given, or sources that it cites, in the response's `sources`."""
        for hit in hits:
            self._sources.setdefault((hit.document_id, hit.text), hit)

    def response(self) -> AgentResponse:
        """The run so far as a response."""
        self.cite([cited for message in self.messages if message.role == "assistant" for cited in message.citations])
        return AgentResponse(
            self.messages,
            usage=self.meter.usage,
            charges=tuple(self.meter.charges),
            finish_reason=self.finish_reason,
            status="needs_approval" if self.pending else "completed",
            output=self.output,
            pending=tuple(self.pending),
            sources=tuple(self._sources.values()),
        )
