"""The state of one run, which is the only thing in the pipeline that changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..values.messages import Message
from ..values.parts import ToolCall
from ..values.responses import AgentResponse, FinishReason, Usage

if TYPE_CHECKING:
    from ..contracts.context_provider import ContextProvider
    from ..contracts.contexts import ChatContext
    from ..contracts.protocols import SupportsChatGetResponse
    from ..sessions.approvals import Decisions
    from ..sessions.journal import Journal
    from ..tools.tool import Tool
    from ..values.documents import Hit


class Run:
    """Made by the agent, filled in by the tool loop, and read back however the run ends."""

    def __init__(
        self,
        journal: Journal | None = None,
        decisions: Decisions | None = None,
        providers: Sequence[ContextProvider] = (),
    ) -> None:
        self.journal = journal
        self.decisions = decisions  # None unless the run is resumed.
        self.providers = providers  # Those that act before each model call.
        self.client: SupportsChatGetResponse | None = None  # The agent's, for a provider that needs a model.
        self.in_loop = False
        self.offered: Sequence[Tool] = ()
        self.model_calls = 0
        self.tool_calls: Counter[str] = Counter()
        self.messages: list[Message] = []
        self.usage = Usage()
        self.finish_reason: FinishReason = "stop"
        self.pending: Sequence[ToolCall] = ()
        self.output: Any = None
        self._sources: dict[tuple[str, str], Hit] = {}

    def offer(self, ctx: ChatContext) -> None:
        """Note what the model is about to be given. Only these tools may run."""
        self.offered = ctx.tools
        self.cite(ctx.sources)

    def cite(self, hits: Iterable[Hit]) -> None:
        for hit in hits:
            self._sources.setdefault((hit.document_id, hit.text), hit)

    async def record(self, *step: Message) -> None:
        self.messages += step
        if self.journal:
            await self.journal.save(step)

    def response(self) -> AgentResponse:
        return AgentResponse(
            self.messages,
            usage=self.usage,
            finish_reason=self.finish_reason,
            status="needs_approval" if self.pending else "completed",
            output=self.output,
            pending=tuple(self.pending),
            sources=tuple(self._sources.values()),
        )
