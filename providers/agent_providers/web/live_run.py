"""A run that belongs to the server, and so outlives the connection that asked for it."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, replace
from logging import getLogger
from typing import Any

from agent_pipeline import (
    AgentContext,
    AgentResponse,
    Answer,
    BaseAgent,
    Citation,
    HeldSession,
    Hit,
    PendingCall,
    Refuse,
    Run,
    ToolResult,
)
from agent_pipeline.kit import hold_session, read_session, refusal, work_done

from ..remote.history_bound import HistoryBound
from ..remote.server import public_words
from .events import Decided, Ending
from .listener import RunListener
from .stored import MESSAGE_IDS, digest, read_transcript
from .submission import News, Submission
from .transcript import Transcript

logger = getLogger("agent_pipeline")
_SECONDS_TO_STOP = 5


class LiveRun:
    """Carries out what is new in one request, in a task of its own.

    Args:
        ctx: Names the session and the user, and holds the deps and the page's tools.

    Attributes:
        has_begun: Set once the run has the session's turn, or has ended without it.
        transcript: From then on the whole thread. It stays `None` if another process was first with the same news.
    """

    def __init__(
        self,
        agent: BaseAgent,
        ctx: AgentContext,
        submission: Submission,
        news: News,
        *,
        bound: HistoryBound,
        shared_keys: Sequence[str],
    ) -> None:
        self._agent, self._ctx, self._submission, self._news = agent, ctx, submission, news
        self._bound, self._shared_keys = bound, shared_keys
        self.has_begun = asyncio.Event()
        self.transcript: Transcript | None = None
        self._answering: asyncio.Task[AgentResponse] | None = None
        self._is_stopped = False
        self.task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        """Only the agent's own task is cancelled, so that what it has done can still be saved."""
        if self._answering and not self._is_stopped:
            self._answering.cancel()
        self._is_stopped = True
        await asyncio.wait([self.task], timeout=_SECONDS_TO_STOP)
        if not self.has_begun.is_set():  # It still waits for a run in another process.
            self.task.cancel()

    async def _run(self) -> None:
        session, news = self._ctx.session or "", self._news
        marks = {MESSAGE_IDS: [[id, digest(message.text)] for id, message in news.messages.items()]}
        ending = None
        try:
            async with (
                self._bound.around_run(session, has_input=bool(news.messages)),
                hold_session(
                    self._agent.history, session, self._ctx.user, metadata=marks if news.messages else {}
                ) as held,
            ):
                ending = await self._work(held, marks)
        except asyncio.CancelledError:
            ending = Ending("cancelled", is_saved=self.has_begun.is_set())
            raise
        except Exception as error:
            logger.exception("The session of a chat could not be used")
            ending = Ending("failed", error=public_words(error), is_saved=self.has_begun.is_set())
        finally:
            # Only now, with the session free, may a client learn that the run has ended.
            if ending:
                self.transcript = self.transcript or Transcript()
                self.transcript.live_from = self.transcript.live_from or 0
                self.transcript.end_run(ending)
                self.transcript.close()
            self.has_begun.set()

    async def _work(self, held: HeldSession, marks: dict[str, Any]) -> Ending | None:
        news, transcript = self._news, await read_transcript(held)
        if not news.decisions.keys() <= transcript.pending.keys() or news.messages.keys() & transcript.digests.keys():
            return None
        if news.resumes and not transcript.is_interrupted:
            return None
        self.transcript, transcript.live_from, transcript.is_interrupted = transcript, len(transcript.events), False
        transcript.digests |= {id: {sent_digest} for id, sent_digest in marks[MESSAGE_IDS]}
        self.has_begun.set()
        if news.decisions or news.resumes:
            ending = await self._resume(held, transcript)
            if not news.messages or ending.status in ("failed", "cancelled"):
                return ending
            if self._submission.is_blocked_by(ending.pending):
                return ending
            transcript.end_run(ending)
        return await self._answer(held, transcript, marks)

    async def _resume(self, held: HeldSession, transcript: Transcript) -> Ending:
        listener = RunListener(transcript, held, self._shared_keys)
        decisions = {id: replace(decision, by=self._ctx.user) for id, decision in self._news.decisions.items()}
        for id, decision in decisions.items():
            reason = decision.reason or None if isinstance(decision, Refuse) else None
            event = Decided(id, not isinstance(decision, Refuse), reason, self._submission.result_ids.get(id))
            listener.report.decided.append(event)
            transcript.add_decision(event)
        ending = await self._respond(self._ctx.replace(approvals=decisions), held, listener)
        # Some calls within other calls stream no result, so they are closed here.
        for id, call in list(transcript.open_calls.items()):
            waits = any(f"{pending.id}/".startswith(f"{id}/") for pending in ending.pending)
            taken = decisions.get(id)
            has_ended = isinstance(taken, Answer | Refuse) or ending.status in ("completed", "needs_approval")
            if id in transcript.inner_calls and has_ended and not waits:
                result = ToolResult(id, taken.value if isinstance(taken, Answer) else "")
                result = refusal(call, taken.reason) if isinstance(taken, Refuse) else result
                listener.take_result(result, is_timed=False)
        listener.report.ending = ending
        await listener.save_report(held)
        return ending

    async def _answer(self, held: HeldSession, transcript: Transcript, marks: dict[str, Any]) -> Ending:
        messages, before = self._news.messages, held.start + len(held.messages)
        for id, message in messages.items():
            transcript.add_input(id, message)
        listener = RunListener(transcript, held, self._shared_keys)
        report = listener.report
        report.ending = await self._respond(self._ctx.replace(messages=list(messages.values())), held, listener)
        if held.opening and report.ending.status == "failed":  # As in any run, nothing is saved before the first step.
            return replace(report.ending, pending=(), is_saved=False)
        if held.opening:
            await held.save(())  # The input as agent middleware has let it through, which may differ from ours.
            report.ending = replace(report.ending, pending=())
        elif held.start + len(held.messages) == before:  # The middleware never called the agent, or called another.
            held = await read_session(self._agent.history, self._ctx.session or "", self._ctx.user)
        if held.start + len(held.messages) == before:
            report.ending = replace(report.ending, pending=(), is_saved=report.ending.status == "cancelled")
            if report.ending.is_saved:  # No guard has passed the messages, so they are kept where no model reads them.
                report.unread = [message.with_metadata(**marks) for message in messages.values()]
            else:
                report.refused = list(messages)
        await listener.save_report(held)
        return report.ending

    async def _respond(self, ctx: AgentContext, held: HeldSession, listener: RunListener) -> Ending:
        run = Run(held)
        run.history = self._agent.history  # So the agent works in the session that we hold.
        self._answering = asyncio.create_task(self._agent.respond(ctx.replace(run=run, emit=listener, nested=True)))
        if self._is_stopped:
            asyncio.get_running_loop().call_soon(self._answering.cancel)  # Cancel it once it has taken its input.
        words = None
        try:
            response = await self._answering
        except asyncio.CancelledError as error:
            response = work_done(error)
        except Exception as error:
            logger.exception("The agent %s failed", self._agent.name)
            response, words = work_done(error), public_words(error)
        listener.share_state()
        cost = await asyncio.to_thread(lambda: response.cost)  # The first one loads the table of prices.
        return Ending(
            response.status,
            held.pending() or list(map(PendingCall.of, response.pending)),
            asdict(response.usage),
            None if cost is None else f"{cost:f}",
            list(map(_shown_source, response.sources)),
            response.author,
            response.finish_reason,
            words,
        )


def _shown_source(source: Hit | Citation) -> dict[str, str]:
    """A passage is named and not quoted, since its text has passed no guard on the agent's answers."""
    if isinstance(source, Hit):
        known = source.metadata
        places = [f"{place} {known[place]}" for place in ("page", "sheet", "slide") if known.get(place)]
        url: object = known.get("url") or known.get("source") or source.document_id
        title = ", ".join([str(known.get("title") or url), *places])
    else:
        url, title = source.url, source.title or source.url or "A source"
    return {"title": title} | ({"url": str(url)} if str(url).startswith(("http://", "https://")) else {})
