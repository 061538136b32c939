"""What a caller's message means to the agent: new input, decisions on its calls, or the answer to its question."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from a2a import types
from a2a.helpers import get_message_text

from agent_pipeline import (
    AgentContext,
    AgentError,
    Answer,
    BaseAgent,
    Decision,
    DecisionError,
    PendingCall,
    SessionError,
)
from agent_pipeline.kit import check_decisions, read_session

from .approvals import APPROVALS, HAS_DECISIONS, read_decisions
from .parts import data_in, data_under, read_parts

CANCELLED_AT = "a2a_cancelled_at"
"""The session's note of how long the conversation was when its pending calls were withdrawn."""


async def with_message(
    ctx: AgentContext,
    message: types.Message,
    agent: BaseAgent,
    waiting: Sequence[PendingCall],
    asked: Sequence[PendingCall],
) -> AgentContext:
    """`ctx` with the message as its input or as its decisions.

    `waiting` are the calls that wait in the session, and `asked` those that the message's task has asked about.
    """
    if any(part.url and not part.url.startswith(("http://", "https://", "data:")) for part in message.parts):
        raise AgentError("A file's URL must be http, https or data. Otherwise send its bytes.")
    if await _holds_decisions(ctx, message, agent, [*waiting, *asked]):
        decisions = read_decisions(data_under(APPROVALS, message))
        # A call of a cancelled task must not run, even where the agent keeps its own list of what waits.
        check_decisions(dict.fromkeys(decisions, False), waiting)
        if not waiting and await _was_cancelled(ctx, agent):  # A resumed workflow would ask for them again.
            raise SessionError("This context's last task was cancelled. Send new input to go on.")
        return ctx.replace(approvals=decisions)
    if not (input := read_parts(message.parts)):
        raise AgentError("The message has no input. Send text, a file or data.")
    if len(waiting) == 1 and waiting[0].is_question and waiting[0] in asked:
        return ctx.replace(approvals={waiting[0].id: _as_answer(message, waiting[0])})
    return ctx.replace(messages=input)


async def _holds_decisions(
    ctx: AgentContext, message: types.Message, agent: BaseAgent, calls: Sequence[PendingCall]
) -> bool:
    """Ordinary data may have the key `approvals` too, so there must be a sign that it is about our calls."""
    if not isinstance(given := data_under(APPROVALS, message), dict):
        return False
    if HAS_DECISIONS in message.metadata or any(call.id in given for call in calls):
        return True
    if len(message.parts) > 1 or len(data_in(message)[0]) > 1:
        return False
    if calls or not given:
        return True
    assert ctx.session
    spent = (await read_session(agent.history, ctx.session, ctx.user)).notes.get("spent", ())
    return any(call_id in given for call_id in spent)


async def _was_cancelled(ctx: AgentContext, agent: BaseAgent) -> bool:
    assert ctx.session
    session = await read_session(agent.history, ctx.session, ctx.user)
    return bool(session.notes.get(CANCELLED_AT) == session.start + len(session.messages))


def _as_answer(message: types.Message, question: PendingCall) -> Decision:
    """A data part is the answer. Otherwise the text is: as a string if that fits, or else as the JSON that it holds."""
    data = data_in(message)
    if len(data) > 1 or any(part.WhichOneof("content") in ("raw", "url") for part in message.parts):
        raise DecisionError(f"Answer {question.name} with text or with one data part. An answer cannot hold a file.")
    if data:
        return Answer(data[0])
    text = get_message_text(message)
    try:
        check_decisions({question.id: Answer(text)}, [question])
    except SessionError:
        with suppress(ValueError, RecursionError):
            return Answer(json.loads(text))
    return Answer(text)
