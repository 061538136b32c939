"""What counts towards a run's limits, handed on from one attempt to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from temporalio import activity

from agent_pipeline import HeldSession, Message, Meter, Run

_NOTE = "counts"


class Counts:
    """Before a model's answer is saved, the counts of the agents around it go into their session's or thread's notes.

    A team and its member share a session, so each agent's counts are kept under its depth within the run.
    """

    def __init__(self) -> None:
        info = activity.info()
        # A run gets a new activity after each wait for a person, and then counts from zero as any `resume` does.
        self._activity, self._attempt = f"{info.workflow_run_id}/{info.activity_id}", info.attempt
        self._meters: dict[HeldSession, dict[int, Meter]] = {}
        self._root = HeldSession()
        self._unsaved: Mapping[str, Any] = {}

    def outer_run(self, unsaved: Mapping[str, Any]) -> Run:
        """What the agent is given as `ctx.run`, so that each run within it is heard of here.

        Args:
            unsaved: What `unsaved` gave in the last attempt that failed.
        """
        run, self._unsaved = Run(), unsaved
        run.meter.on_run = partial(self._begin, 0)
        return run

    def _begin(self, depth: int, run: Run) -> None:
        run.meter.on_run = partial(self._begin, depth + 1)
        self._meters.setdefault(run.session, {})[depth] = run.meter
        if depth == 0:
            self._root = run.session
            run.meter.go_on_from(self._of_earlier_attempt(self._unsaved, depth))
        if run.decisions is not None:
            run.meter.go_on_from(self._of_earlier_attempt(run.session.notes.get(_NOTE, {}), depth))

    def _of_earlier_attempt(self, note: Mapping[str, Any], depth: int) -> Mapping[str, Any]:
        is_earlier = note.get("activity") == self._activity and note["attempt"] < self._attempt
        return note["by_depth"].get(str(depth), {}) if is_earlier else {}

    async def save(self, thread: Sequence[str], messages: Sequence[Message]) -> None:
        """A tool's result does not wait for this, since a cancellation meanwhile would lose it."""
        sessions = list(accumulate(thread, HeldSession.thread, initial=self._root))
        # A middleware may run another agent in the session, and our copy of the notes is then out of date.
        is_ours = sessions[-1].messages and sessions[-1].messages[-1] is messages[-1]
        for session in sessions if is_ours and messages[-1].role == "assistant" else ():
            meters = self._meters.get(session, {})
            note = self._note({depth: meter.counts() for depth, meter in meters.items() if meter.limits})
            if note["by_depth"] and note != session.notes.get(_NOTE):
                await session.save_notes(**{_NOTE: note})

    def unsaved(self) -> Mapping[str, Any]:
        """For the record of an attempt that failed. It leaves out the calls, so that an outage uses up none."""
        if not self._meters:
            return self._unsaved
        counts = self._meters[self._root][0].counts()
        return self._note({0: {"tokens": counts["tokens"], "cost": counts["cost"]}})

    def _note(self, by_depth: Mapping[int, Any]) -> dict[str, Any]:
        counts = {str(depth): each for depth, each in by_depth.items()}
        return {"activity": self._activity, "attempt": self._attempt, "by_depth": counts}
