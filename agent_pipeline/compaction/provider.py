"""Keeps each request within a token budget, and leaves the stored messages as they are.

The session's note `summary` holds the summary's `text`, and in `end` the position of the first message after it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from logging import getLogger
from weakref import WeakKeyDictionary

from agent_pipeline import (
    ChatContext,
    ChatTelemetryLayer,
    ContextProvider,
    ContextWindowError,
    Message,
    Run,
    SupportsChatGetResponse,
    ToolResult,
)
from agent_pipeline.kit import SUMMARY_REQUEST, Closing, as_client, close, estimate_tokens, last_input

from .outline import Exchange, Outline, Summary
from .ruler import Ruler
from .summaries import summarize

logger = getLogger("agent_pipeline")
_TRIMMED = "\n[Trimmed to save room.]"
_FILE_CAPTION = re.compile(r"^\[.{,400} as file:[0-9a-f]{8}\]$", re.MULTILINE)
_MOST_CAPTIONS = 10
_KEPT_OF_OLD_RESULT = 40
_LEAST_ROOM = 50


class Compaction(ContextProvider, Closing):
    """Before each model call, trims old tool results, and then has a model summarize the oldest messages.

    The run's input and what other providers have added stay as they are. List it after those providers.

    Args:
        max_tokens: The budget of a request: instructions, tool schemas and messages.
        client: Writes the summaries. The default is the agent's own, with its chat middleware.
        count_tokens: The number of tokens in a text. The default estimates three bytes a token.
    """

    summarizes_history = True

    def __init__(
        self,
        max_tokens: int,
        *,
        client: SupportsChatGetResponse | str | None = None,
        count_tokens: Callable[[str], int] = estimate_tokens,
    ) -> None:
        if not isinstance(max_tokens, int) or max_tokens < 2 * _LEAST_ROOM:
            raise ValueError(f"max_tokens= takes a whole number from {2 * _LEAST_ROOM} up, not {max_tokens!r}.")
        self._ruler = Ruler(max_tokens, count_tokens)
        self._client = None if client is None else as_client(client)
        self._summaries: WeakKeyDictionary[Run, Summary] = WeakKeyDictionary()

    async def before_run(self, ctx: ChatContext) -> ChatContext:
        """Let providers that offer tools, such as `ToolSearch`, ask how much room there is."""
        if ctx.run:
            ctx.run.loop.room_left = self._ruler.room_left
        return ctx

    async def before_model_call(self, ctx: ChatContext) -> ChatContext:
        """Return the context with messages that fit the budget."""
        if ctx.input and SUMMARY_REQUEST in ctx.input[0].metadata:
            return ctx
        run, ruler = ctx.run or Run(), self._ruler
        summary = self._summaries.get(run) or _stored_summary(run)
        room = ruler.room_left(ctx)
        is_tail = summary.end <= run.session.start  # The summary covers no message that was loaded.
        if is_tail and ruler.messages(messages := summary.before(ctx.messages)) <= room:
            return ctx.replace(messages=messages)
        if room < _LEAST_ROOM:
            raise ContextWindowError(
                f"The instructions and tool schemas take {ruler.budget - room} of the {ruler.budget} tokens that "
                "Compaction allows. Raise max_tokens=, or offer fewer tools, as with ToolSearch."
            )
        outline = Outline(ctx)
        pinned = ruler.messages(outline.pinned)
        if pinned + _LEAST_ROOM > room:
            logger.warning("The input and added context take %d tokens, and leave Compaction no room.", pinned)
            room = pinned + max(ruler.budget // 4, _LEAST_ROOM)
        messages = self._trim_old_results(outline.view(summary), room)
        if ruler.messages(messages) > room:
            summary = await self._summarize(ctx, run, outline, summary, room - pinned)
            messages = self._trim_old_results(outline.view(summary), room)
        await self._store(run, summary)
        return ctx.replace(messages=self._trim_newest_results(messages, room))

    async def aclose(self) -> None:
        """Close the client that writes the summaries, if one was given."""
        await close(self._client)

    def _trim_old_results(self, messages: list[Message], room: int) -> list[Message]:
        """Trim the oldest results first, and spare those that the model has yet to read."""
        excess = self._ruler.messages(messages) - room
        for index, message in enumerate(messages[: _newest_results(messages)]):
            if excess > 0 and message.role == "tool":
                messages[index] = self._as_old(message)
                excess -= self._ruler.messages([message]) - self._ruler.messages([messages[index]])
        return messages

    def _trim_newest_results(self, messages: list[Message], room: int) -> list[Message]:
        """The unread results share the room that is left. What a short one does not need goes to the longer ones."""
        ruler, first = self._ruler, _newest_results(messages)
        room -= ruler.messages(messages[:first])
        by_size = sorted(range(first, len(messages)), key=lambda index: ruler.messages([messages[index]]))
        for done, index in enumerate(by_size):
            share = room // (len(by_size) - done)
            if ruler.messages([messages[index]]) > share:
                bare = ruler.messages([self._trimmed(messages[index], 0)])
                messages[index] = self._trimmed(messages[index], share - bare - 1)
            room -= ruler.messages([messages[index]])
        return messages

    def _as_old(self, message: Message) -> Message:
        if message.role != "tool":
            return message
        return message.encoded(self, lambda message: self._trimmed(message, _KEPT_OF_OLD_RESULT))

    def _trimmed(self, message: Message, size: int) -> Message:
        trimmed = message.with_parts(
            ToolResult(result.call_id, self._ruler.clip(result.text, size) + _trimming_note(result), result.is_error)
            for result in message.tool_results
        )
        # A copy either way, as a message that caches itself would be freed only by the cycle collector.
        return min(message.with_parts(message.parts), trimmed, key=lambda choice: self._ruler.messages([choice]))

    async def _summarize(self, ctx: ChatContext, run: Run, outline: Outline, summary: Summary, room: int) -> Summary:
        """A quarter of the room is for the summary, and a quarter stays free, so that the next is not due at once."""
        ruler, exchanges = self._ruler, outline.exchanges_after(summary)
        oldest = exchanges[: self._count_beyond(room // 2, exchanges)]
        freed = [self._as_old(message) for item in oldest if not item.is_pinned for message in item.messages]
        if ruler.messages(summary.before(freed)) <= room // 4:  # It is the newest results that are too long.
            return summary
        client = ChatTelemetryLayer(self._client) if self._client else run.client
        if client is None:
            raise ValueError("Outside an agent, Compaction needs a client= to write its summaries.")
        size = max(room // 4 - ruler.messages(Summary(" ").before(())), room // 8)
        async for text, covered in summarize(client, ctx, ruler, summary.text, oldest, size):
            summary = self._summaries[run] = Summary(text, outline.position_of_last(len(exchanges) - covered))
            await self._store(run, summary)  # A long backlog takes many calls, and a failure must not undo them.
        return summary

    def _count_beyond(self, room: int, exchanges: list[Exchange]) -> int:
        """How many exchanges are left over if the newest fill `room`. One with calls that ends the request stays."""
        for index in reversed(range(len(exchanges))):
            exchange, is_newest = exchanges[index], index == len(exchanges) - 1
            if not exchange.is_pinned:
                room -= self._ruler.messages(exchange.messages if is_newest else map(self._as_old, exchange.messages))
                if room < 0 and not (is_newest and exchange.head.tool_calls):
                    return index + 1
        return 0

    async def _store(self, run: Run, summary: Summary) -> None:
        """A summary is stored once all that it covers is. The last input stays in the tail, for `resume`."""
        session = run.session
        if not (run.agent and session.can_wait) or summary.end > session.start + len(session.messages):
            return
        start = min(summary.end, session.start + last_input(session.messages)[0])
        if summary.end:
            await session.skip_before(start, summary=summary._asdict())


def _trimming_note(result: ToolResult) -> str:
    """The result's files are dropped with the rest, but tools still take them by their references."""
    return "".join([*(f"\n{line}" for line in _FILE_CAPTION.findall(result.text)[:_MOST_CAPTIONS]), _TRIMMED])


def _stored_summary(run: Run) -> Summary:
    return Summary(**run.session.notes.get("summary", {}))


def _newest_results(messages: Sequence[Message]) -> int:
    """The index of the first of the tool results at the end of the messages."""
    index = len(messages)
    while index and messages[index - 1].role == "tool":
        index -= 1
    return index
