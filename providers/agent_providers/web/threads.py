"""The users' threads: each is a session in the agent's store, and may have a run in this process."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException

from agent_pipeline import AgentContext, BaseAgent
from agent_pipeline.kit import as_tools, read_session

from ..remote.history_bound import HistoryBound
from ..remote.server import UUID
from .listener import shared_state
from .live_run import LiveRun
from .page_tools import PageTool, is_for_page
from .stored import read_summary, read_transcript
from .submission import LONGEST_ID, Submission
from .transcript import Transcript

_THREADS_PER_PAGE = 100


class Threads:
    def __init__(self, agent: BaseAgent, deps: Any, shared_keys: Sequence[str], takes_page_tools: bool) -> None:
        self._agent, self._deps = agent, deps
        self._shared_keys, self._takes_page_tools = shared_keys, takes_page_tools
        self._bound = HistoryBound(agent)
        self._runs: dict[str, LiveRun] = {}

    async def submit(self, user: str | None, submission: Submission) -> tuple[Transcript, bool]:
        """Start a run if the request holds anything new, after any that is in progress. Says whether it did."""
        session = _session(user, submission.thread)
        while True:
            transcript = await self.read(user, submission.thread)
            if not (news := submission.news_for(transcript)):
                return transcript, False
            if earlier := self._runs.get(session):
                if earlier.has_begun.is_set():  # Otherwise it may be this same request, sent twice.
                    await asyncio.wait([earlier.task])
                continue
            tools = self._page_tools(submission, transcript)
            ctx = AgentContext(session=session, user=user, deps=self._deps, added_tools=tools)
            run = LiveRun(self._agent, ctx, submission, news, bound=self._bound, shared_keys=self._shared_keys)
            self._runs[session] = run
            run.task.add_done_callback(lambda _: self._runs.pop(session))
            await run.has_begun.wait()
            if run.transcript:
                return run.transcript, True

    async def read(self, user: str | None, thread: str) -> Transcript:
        """The thread as it is stored, together with the run in progress."""
        if live := await self.live(user, thread):
            return live
        session = await read_session(self._agent.history, _session(user, thread), user)
        transcript = await read_transcript(session)
        if self._shared_keys:
            transcript.add(shared_state(session, self._shared_keys))
        transcript.close()
        return await self.live(user, thread) or transcript  # A run may have begun meanwhile.

    async def live(self, user: str | None, thread: str) -> Transcript | None:
        if run := self._runs.get(_session(user, thread)):
            await run.has_begun.wait()
        return run.transcript if run and not run.task.done() else None

    async def stop(self, user: str | None, thread: str) -> bool:
        if run := self._runs.get(_session(user, thread)):
            await run.stop()
        return run is not None

    async def stop_all(self) -> None:
        await asyncio.gather(*[run.stop() for run in self._runs.values()])

    async def delete(self, user: str | None, thread: str) -> None:
        if _session(user, thread) in self._runs:
            raise HTTPException(409, "An answer is in progress in this thread. Stop it first.")
        try:
            await self._agent.history.delete_session(_session(user, thread))
        except NotImplementedError:
            raise HTTPException(501, "This server's store cannot delete a thread.") from None

    async def listing(self, user: str | None, after: str) -> dict[str, Any]:
        """A page of the user's threads. Without a user there is none, since each id is then a secret."""
        prefix, history = _prefix(user), self._agent.history
        try:
            stored = await history.list_sessions(user=user) if user else None
        except NotImplementedError:
            stored = None
        if stored is None:
            return {"threads": None, "next": None}
        sessions = sorted(session for session in stored if session.startswith(prefix) and session > prefix + after)
        page = [session.removeprefix(prefix) for session in sessions[:_THREADS_PER_PAGE]]
        summaries = [await read_summary(await read_session(history, prefix + name, user)) for name in page]
        ids = [unquote(name, errors="surrogatepass") for name in page]
        threads = [{"id": id, **summary} for id, summary in zip(ids, summaries, strict=True) if summary["title"]]
        return {"threads": threads, "next": page[-1] if len(sessions) > len(page) else None}

    def _page_tools(self, submission: Submission, transcript: Transcript) -> list[PageTool]:
        """A call that waits needs its tool to take the answer, even if this request no longer declares it."""
        tools = {call.name: PageTool(call.name) for call in transcript.pending.values() if is_for_page(call)}
        if self._takes_page_tools and submission.tools:
            agents = getattr(self._agent, "members", [self._agent])
            own = {tool.name for agent in agents for tool in as_tools(getattr(agent, "tools", ()))}
            tools |= {tool.name: tool for tool in map(PageTool.declared, submission.tools) if tool.name not in own}
        return list(tools.values())


def _prefix(user: str | None) -> str:
    return f"web/{quote(user or '', safe='', errors='surrogatepass')}/"


def _session(user: str | None, thread: str) -> str:
    """Clients choose their ids. So one must not name another user's session, or one that is not a chat's."""
    if not 0 < len(thread) <= LONGEST_ID:
        raise HTTPException(400, f"A thread's id must have 1 to {LONGEST_ID} characters.")
    if not user and not UUID.search(thread):
        raise HTTPException(400, "Without authentication, a thread's id must hold a random UUID.")
    return _prefix(user) + quote(thread, safe="", errors="surrogatepass")
