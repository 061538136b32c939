"""One message to a Copilot session, and the events that answer it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from logging import LogRecord, getLogger
from typing import Any, TypeVar

from copilot import CopilotClient, CopilotSession
from copilot import session_events as events

from agent_pipeline import Charge, IncompleteResponseError, Message, ToolCall, ToolResult, Usage
from agent_pipeline.kit import Secrets, uninterrupted
from agent_pipeline.kit.vendor import model_error

from ..remote.remote_turn import RemoteTurn

logger = getLogger("agent_pipeline")
T = TypeVar("T")
_SECONDS_BETWEEN_PINGS, _SECONDS_TO_TIDY = 1, 5
_METHOD_NOT_FOUND = -32601
_NO_TIMEOUT = 365 * 24 * 3600  # The SDK needs a number. The run's own time-out bounds the wait.


def _is_worth_logging(record: LogRecord) -> bool:
    """The SDK tries a request that older runtimes lack, and logs their refusal although it then does without."""
    code = getattr(record.exc_info and record.exc_info[1], "code", None)
    return (getattr(record, "method", None), code) != ("session.sendAndWait", _METHOD_NOT_FOUND)


getLogger("copilot._jsonrpc").addFilter(_is_worth_logging)


class RuntimeFailure(Exception):
    """The CLI refused a request or died. The SDK has no public error for either."""


class SessionListener:
    def __init__(self, client: CopilotClient, session: CopilotSession, secrets: Secrets) -> None:
        self._secrets = secrets
        self._client = client
        self._session = session
        self._events: asyncio.Queue[events.SessionEvent | None] = asyncio.Queue()
        self._is_done = False
        session.on(self._events.put_nowait)

    async def run(self, prompt: str, attachments: list[Any], turn: RemoteTurn) -> None:
        # The SDK decides when the answer is complete. An idle event does not say so: in autopilot, more follows.
        sending = self._session.send_and_wait(prompt, attachments=attachments or None, timeout=_NO_TIMEOUT)
        answering = asyncio.create_task(sending)
        answering.add_done_callback(lambda _: self._events.put_nowait(None))
        try:
            while event := await self._next_event():
                if isinstance(event.data, events.UserMessageData):  # Copilot stores a session from here on.
                    await turn.remember(session_id=self._session.session_id)
                await _read(event, turn, self._secrets)
            await request(answering)
            self._is_done = True
        finally:
            answering.cancel()
            await uninterrupted(asyncio.gather(answering, succeeds(self._leave()), return_exceptions=True))

    async def _next_event(self) -> events.SessionEvent | None:
        """The next event, or `None` once the answer is complete."""
        while True:
            try:
                async with asyncio.timeout(_SECONDS_BETWEEN_PINGS):
                    return await self._events.get()
            except TimeoutError:  # No event tells of the CLI's death, so ask whether it is still there.
                await request(self._client.ping())

    async def _leave(self) -> None:
        if not self._is_done:
            await self._session.abort()
        await self._session.disconnect()


async def request(call: Awaitable[T]) -> T:
    try:
        return await call
    except Exception as error:
        raise RuntimeFailure(error) from None


async def succeeds(call: Awaitable[object]) -> bool:
    try:
        await asyncio.wait_for(call, _SECONDS_TO_TIDY)
    except Exception as error:
        logger.warning("The Copilot CLI failed to answer a request: %s", type(error).__name__)
        return False
    return True


async def _read(event: events.SessionEvent, turn: RemoteTurn, secrets: Secrets) -> None:
    match event.data:
        case events.AssistantUsageData() as used:
            counts = used.input_tokens, used.output_tokens, used.cache_read_tokens, used.reasoning_tokens
            usage = Usage(*(count or 0 for count in (*counts, used.cache_write_tokens)))
            turn.charges.append(Charge(used.model, usage))
            if not event.agent_id:
                turn.finish_reason = "length" if used.finish_reason == "length" else "stop"
        case _ if event.agent_id:  # A sub-agent's words are not the answer, though its tokens count.
            pass
        case events.AssistantReasoningDeltaData() as delta:
            await turn.think(delta.delta_content)
        case events.AssistantMessageDeltaData() as delta:
            await turn.write(delta.delta_content)
        case events.AssistantMessageData() as message:
            calls = [ToolCall(r.tool_call_id, r.name, r.arguments or {}) for r in message.tool_requests or ()]
            await turn.say(Message("assistant", calls).with_text(message.content))
        case events.ToolExecutionCompleteData() as done:
            text = done.result.content if done.result else done.error.message if done.error else ""
            await turn.say(Message("tool", ToolResult(done.tool_call_id, text, is_error=not done.success)))
        case events.SessionErrorData() as error:
            detail = {"message": error.message, "type": error.error_type, "code": error.error_code}
            raise model_error("GitHub Copilot", error.status_code, detail, secrets)
        case events.SessionIdleData(aborted=True):
            raise IncompleteResponseError("GitHub Copilot broke off its answer.")
