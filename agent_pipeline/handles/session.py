"""The session that a run holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

from ..values.decisions import Decision, PendingCall, decision_from_dict, decision_to_dict
from ..values.messages import Message
from ..values.pairing import last_input, last_turn, unknown_outcome
from ..values.parts import Media, ToolCall
from ..values.references import files_in, with_references
from .gate import DecisionGate
from .state import State
from .step_log import KEPT, Path, StepLog
from .waiting import SPENT_IDS_KEPT, Mark, pending_calls, superseded


class HeldSession:
    """A conversation that one run has to itself: its messages, its state and its saved steps.

    A run without `session=` holds one too, which is forgotten when the run ends. A thread is a conversation within a
    session, such as that of an agent used as a tool. It is saved with the session, and no model but its own reads it.

    Attributes:
        messages: The conversation from position `start` on, with what this run has saved.
        start: How many earlier messages were not loaded, because a summary stands for them.
        opening: What will be saved together with the run's first step: its input.
        saved: The steps that were saved since the session was loaded.
        notes: JSON values that layers and providers keep, apart from the user's `state`. Change them by `save_notes`.
        state: The user's values. A thread shares those of its session.
        view: What the model reads in place of the loaded messages, if the store's `get_messages` is overridden.
        handed_on: The ids of the decisions that an outer agent has checked and handed on to an inner one.
    """

    def __init__(
        self,
        messages: Iterable[Message] = (),
        notes: Mapping[str, Any] | None = None,
        *,
        start: int = 0,
        log: StepLog | None = None,
    ) -> None:
        self.messages = list(messages)
        self.start = start
        self.opening: list[Message] = []
        self.saved: list[Message] = []
        self.notes = dict(notes or ())
        self.view: Sequence[Message] | None = None
        self.handed_on: set[str] = set()
        self._log = log or StepLog()
        self.state = self._log.state
        self._path: Path = ()
        self._parent: HeldSession | None = None
        self._threads: dict[str, HeldSession] = {}
        self._skipped = start
        self._loaded_end = start + len(self.messages)
        self._input: tuple[int, int] | None = None  # Where the input that `begin` was given lies in the session.

    @cached_property
    def gate(self) -> DecisionGate:
        """That of the `root` holds back the decisions of a `resume` until all of them are known to fit."""
        return DecisionGate()

    @property
    def can_wait(self) -> bool:
        """Whether a run can end here with pending calls. A thread can, and leaves the rest to its session."""
        return self._log.is_stored or bool(self._path)

    @property
    def is_stored(self) -> bool:
        """Whether the run has a session. For a thread, that is the outermost run."""
        return self._log.is_stored

    @property
    def is_kept(self) -> bool:
        """Whether a later run can go on with this conversation."""
        return self._log.is_stored and all(key.startswith(KEPT) for key in self._path)

    @property
    def root(self) -> HeldSession:
        """The session that this is a thread of, or else itself."""
        return self._parent.root if self._parent else self

    @property
    def shown_files(self) -> Mapping[str, Media] | None:
        """By reference, the files that this run has shown to a model in any thread. `None` before `show_files`."""
        return self._log.shown_files

    def show_files(self, messages: Sequence[Message]) -> list[Message]:
        """The messages with a reference after each file. It holds in this run, even if its message is never saved."""
        shown = self._log.shown_files = self._log.shown_files or {}
        for message in messages:
            shown |= files_in(message)
        return list(map(with_references, messages))

    async def every_message(self) -> list[Message]:
        """Those of the whole session and all its threads, also where a summary stands for them."""
        sessions = [self.root]
        messages = await self._log.read_before(self.root.start) if self.root.start else []
        for session in sessions:
            messages += [*session.messages, *session.opening]
            sessions += map(session.thread, dict.fromkeys([*session.stored_threads(), *session._threads]))
        return messages

    def thread(self, key: str, *, kept: bool = False) -> HeldSession:
        """The thread with this key, which is empty at first. Unless it is `kept`, it may be gone after a new input."""
        key = KEPT + key if kept else key
        if key not in self._threads:
            path = (*self._path, key)
            self._threads[key] = thread = HeldSession(*self._log.read_thread(path), log=self._log)
            thread._path, thread._parent = path, self
        return self._threads[key]

    def drop_if_unused(self) -> None:
        """Call it when a thread has done its work. An empty one leaves its session, which saves garbage collection."""
        if self._parent and not (self.messages or self.opening or self.notes or self._threads):
            self._parent._threads.pop(self._path[-1], None)

    def stored_threads(self) -> Sequence[str]:
        """The keys of the threads that earlier runs have saved in this one, in the order in which they began."""
        return self._log.thread_keys(self._path)

    def begin(self, input: Sequence[Message]) -> None:
        """Begin a new run. Calls that the last one left open get a result, since vendors insist on one."""
        marks, decided = self.notes.get("waiting", {}), self.notes.get("decided", {})
        marks = dict.fromkeys(call["id"] for call in self._asked().get("calls", ())) | marks
        closing = [
            superseded(call, marks[call.id]) if call.id in marks and call.id not in decided else unknown_outcome(call)
            for call in self.unanswered()
        ]
        self.opening = [*[Message("tool", result) for result in closing], *input]
        end = self.start + len(self.messages) + len(self.opening)
        self._input = end - len(input), end

    def split(self) -> tuple[Sequence[Message], Sequence[Message], Sequence[Message]]:
        """The history that the model reads before the run's input, that input, and the run's steps so far."""
        messages = [*self.messages, *self.opening]
        first, end = [place - self.start for place in self._input] if self._input else last_input(messages)
        loaded = self._loaded_end - self.start
        earlier: Sequence[Message]
        if self.view is None:
            earlier = messages[:first]
        elif first < loaded:  # The run is resumed, so the view holds its input already.
            earlier = self.view[: last_input(self.view)[0]]
        else:
            earlier = [*self.view, *messages[loaded:first]]
        return earlier, messages[first:end], messages[end:]

    async def load_all(self) -> None:
        """Load the messages before `start` too."""
        if self.start:
            self.messages[:0] = await self._log.read_before(self.start)
            self.start = 0

    async def save(self, messages: Sequence[Message], state: State | None = None) -> None:
        """Append a step, together with the changes to `state`. A cancellation waits for it, since it has happened."""
        await self._save_parents_opening()
        step, self.opening = [*self.opening, *messages], []
        self.messages += step
        self.saved += messages
        await self._log.write_messages(self._path, step, state or self.state)

    async def save_state(self) -> None:
        """Save the changes to the state now. They are saved with the next step or at the run's end in any case."""
        await self._log.write_messages((), (), self.state)

    async def save_notes(self, **changes: Any) -> None:
        """Replace some of the notes."""
        await self._save_parents_opening()
        self.notes |= changes
        await self._log.write_notes(self._path, changes)

    async def skip_before(self, position: int, **notes: Any) -> None:
        """Save notes that stand for the messages before `position`, so that later runs need not load those."""
        if position > self._skipped or any(self.notes.get(name) != note for name, note in notes.items()):
            self.notes, self._skipped = self.notes | notes, max(position, self._skipped)
            await self._log.write_notes(self._path, notes, position)

    async def _save_parents_opening(self) -> None:
        """A thread's steps mean nothing without the input that led to them."""
        if self._parent:
            await self._parent._save_parents_opening()
            if self._parent.opening:
                await self._parent.save(())

    def unanswered(self) -> list[ToolCall]:
        """The calls of the last turn that have no result."""
        turn, results = last_turn(self.messages)
        return [call for call in turn.tool_calls if call.id not in results] if turn else []

    def marks(self) -> dict[str, Mark]:
        """By id, the marks of those calls that wait."""
        marks = self.notes.get("waiting")
        return {call.id: marks[call.id] for call in self.unanswered() if call.id in marks} if marks else {}

    def pending(self) -> list[PendingCall]:
        """The calls that wait for a person, as copies that can be handed out."""
        asked = map(PendingCall.from_dict, self._asked().get("calls", ()))
        pending = [*pending_calls(self.unanswered(), self.marks()), *asked]
        return deepcopy(pending) if pending else pending

    def saved_decisions(self) -> dict[str, Decision]:
        """For a kind of agent without a tool loop: the decisions on its calls that it has not yet seen through."""
        return {key: decision_from_dict(stored) for key, stored in self._asked().get("decided", {}).items()}

    async def save_pending(self, pending: Iterable[ToolCall], decided: Mapping[str, Decision] | None = None) -> None:
        """Note the calls that a run ends with, beyond those that a tool loop has marked. The session layer does it."""
        marked = {call.id for call in pending_calls(self.unanswered(), self.marks())}
        calls = [PendingCall.of(call).to_dict() for call in pending if call.id not in marked]
        decisions = {key: decision_to_dict(decision) for key, decision in (decided or {}).items() if key not in marked}
        asked = self._asked()
        if (calls, decisions) != (asked.get("calls", []), asked.get("decided", {})):
            if self.opening:
                await self.save(())
            spent = list(dict.fromkeys([*self.notes.get("spent", ()), *[call["id"] for call in calls]]))
            asked = deepcopy({"calls": calls, "decided": decisions, "input": self._input_end()})
            await self.save_notes(asked=asked, spent=spent[-SPENT_IDS_KEPT:])

    def _asked(self) -> Mapping[str, Any]:
        """What `save_pending` has noted. It lapses with the next input."""
        asked: Mapping[str, Any] | None = self.notes.get("asked")
        return asked if asked and asked["input"] == self._input_end() else {}

    def _input_end(self) -> int:
        return self.start + last_input(self.messages)[1]
