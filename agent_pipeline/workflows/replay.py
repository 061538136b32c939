"""Gives each step of a resumed workflow its saved thread, or finds that it is new.

A step takes an equal saved step of its own branch at once. Any other step first waits until no branch can replay
further, because the saved steps that are left may belong to the others. It then takes an equal step that is left over,
as after a change of the code. Otherwise it is new, unless a step that calls the same thing is left over.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from agent_pipeline import DecisionError, HeldSession, PendingCall, SessionError

from .identity import StepKey, canonical, digest

# A branch may itself wait for the new step, as for a semaphore that the step's branch holds. That cannot be seen from
# here. So after this long, the branches that still run are trusted to replay their own steps later.
_PATIENCE_SECONDS = 2


@dataclass(eq=False, slots=True)
class Branch:
    """The workflow's function, or one coroutine of a `gather`.

    Attributes:
        label: Its identity, from `branch_labels`.
        place: Its index in its `gather`, after those of the branches around it, as in `0.2.1`.
        pending: The calls for which it has paused.
    """

    label: str = "0"
    place: str = "0"
    pending: tuple[PendingCall, ...] = ()


@dataclass(slots=True)
class _Request:
    description: str
    new_key: StepKey
    branch: Branch
    outcome: asyncio.Future[StepKey]


class Replay:
    """The saved steps of one run.

    Attributes:
        failure: The error after which no further step may run, whatever the workflow catches.
    """

    def __init__(self, steps: HeldSession, run: int, decided: Iterable[str]) -> None:
        keys = sorted((StepKey(*key.split("-")) for key in steps.stored_threads()), key=lambda key: int(key.number))
        self.failure: SessionError | None = None
        self._steps = steps
        self._run = str(run)
        self._decided = {call_id.partition("/")[0] for call_id in decided}
        self._numbers = count(int(keys[-1].number) + 1 if keys else 0)
        self._left: dict[str, dict[StepKey, None]] = {}  # By callee, the saved steps that nobody has taken.
        self._equal: defaultdict[str, dict[StepKey, None]] = defaultdict(dict)  # The same, by arguments.
        self._by_branch: defaultdict[tuple[str, str], deque[StepKey]] = defaultdict(deque)
        self._by_place: defaultdict[tuple[str, str], deque[StepKey]] = defaultdict(deque)
        for key in keys:
            self._left.setdefault(key.callee, {})[key] = self._equal[key.arguments][key] = None
            self._by_branch[key.arguments, key.branch].append(key)
            self._by_place[key.arguments, key.place].append(key)
        self._failed: dict[tuple[str, str], StepKey] = {}
        self._running: set[Branch] = set()
        self._unmatched: list[_Request] = []
        self._new: list[_Request] = []
        self._timer: asyncio.TimerHandle | None = None
        self._is_patient = True
        self._has_gone_live = False

    async def key_for(self, branch: Branch, description: str, arguments: object) -> StepKey:
        """The key of the step's thread. `description` holds the kind of step and the name that it calls."""
        signature = digest(f"{description} {canonical(arguments)}", 10)
        own = signature, branch.label
        if key := self._failed.pop(own, None) or self._take_first(self._by_branch.get(own)):
            return key
        key = StepKey(digest(description), signature, branch.label, branch.place, self._run, str(next(self._numbers)))
        if not self._left or (self._has_gone_live and key.callee not in self._left):
            return key
        request = _Request(description, key, branch, asyncio.get_running_loop().create_future())
        self._unmatched.append(request)
        self.stop(branch)
        try:
            return await request.outcome
        finally:
            self.start(branch)

    def keep_for_retry(self, branch: Branch, key: StepKey) -> None:
        """Let the branch's next equal step go on with one that has failed."""
        self._failed[key.arguments, branch.label] = key

    def start(self, branch: Branch) -> None:
        """Note that a branch runs, and so may replay further."""
        self._running.add(branch)

    def stop(self, branch: Branch) -> None:
        """Note that a branch has ended, or waits for a step or for branches of its own."""
        self._running.discard(branch)
        if not (self._unmatched or self._new):
            return
        loop = asyncio.get_running_loop()
        if not (self._running and self._is_patient):
            loop.call_soon(self._settle)
        elif self._timer is None:
            self._timer = loop.call_later(_PATIENCE_SECONDS, self._lose_patience)

    def close(self) -> None:
        """The run is over, so steps that still wait never begin."""
        if self._timer:
            self._timer.cancel()
        for request in [*self._unmatched, *self._new]:
            request.outcome.cancel()

    def _lose_patience(self) -> None:
        self._is_patient = False
        self._settle()

    def _settle(self) -> None:
        if (self._running and self._is_patient) or not (self._unmatched or self._new):
            return
        if self._timer:
            self._timer.cancel()
            self._timer = None
        busy = {branch.place for branch in self._running}
        requests, self._unmatched = [request for request in self._unmatched if not request.outcome.done()], []
        for request in requests:
            if key := self._take_first(self._by_place.get((request.new_key.arguments, request.branch.place))):
                self._grant(request, key)
        for request in [request for request in requests if not request.outcome.done()]:
            if key := _first_free(self._equal[request.new_key.arguments], busy):
                self._grant(request, self._take(key))
            else:
                self._new.append(request)
        if self._new and self._running and self._is_patient:  # Those branches may now replay further.
            self._timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._lose_patience)
        elif self._new:
            self._admit_new_steps()

    def _admit_new_steps(self) -> None:
        busy = {branch.place for branch in self._running}
        requests, self._new = [request for request in self._new if not request.outcome.done()], []
        for callee, description in {request.new_key.callee: request.description for request in requests}.items():
            if _first_free(filter(self._holds_work, self._left.get(callee, ())), busy):
                # Decisions that have not reached their steps are not spent, and can be given again to the old code.
                is_unspent = self._decided <= {str(key) for keys in self._left.values() for key in keys}
                self.failure = self.failure or (DecisionError if is_unspent else SessionError)(
                    f"The step {description} has other arguments than a saved one, so it did not run. The workflow's "
                    "code has changed, or an argument holds a value such as the time, which must come from a step. "
                    "Resume with the code that began this run, or begin anew with run()."
                )
        self._has_gone_live = True
        for request in requests:
            self._grant(request, request.new_key)

    def _holds_work(self, key: StepKey) -> bool:
        """A step that failed before it saved anything may be mended, as by a shorter prompt."""
        thread = self._steps.thread(str(key))
        return bool(thread.messages) or thread.notes.keys() != {"has_failed"}

    def _grant(self, request: _Request, key: StepKey) -> None:
        self.start(request.branch)
        request.outcome.set_result(key)

    def _take_first(self, keys: deque[StepKey] | None) -> StepKey | None:
        while keys:
            if (key := keys.popleft()) in self._equal[key.arguments]:
                return self._take(key)
        return None

    def _take(self, key: StepKey) -> StepKey:
        del self._equal[key.arguments][key], self._left[key.callee][key]
        if not self._left[key.callee]:
            del self._left[key.callee]
        return key


def _first_free(keys: Iterable[StepKey], busy: set[str]) -> StepKey | None:
    """The first saved step that was not made in one of the `busy` places, or within one."""
    for key in keys:
        place = key.place
        while place and place not in busy:
            place = place.rpartition(".")[0]
        if not place:
            return key
    return None
