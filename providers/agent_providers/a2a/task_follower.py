"""One message to an A2A agent, and the task that it starts or goes on with."""

from __future__ import annotations

import asyncio
from contextlib import aclosing, suppress
from logging import getLogger
from typing import Any

from a2a import types
from a2a.client import A2AClientError, Client
from a2a.helpers import get_message_text
from a2a.types import TaskState
from a2a.utils.errors import (
    A2AError,
    InvalidParamsError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)

from agent_pipeline import (
    AuthenticationError,
    DecisionError,
    IncompleteResponseError,
    Message,
    ModelError,
    PendingCall,
    SessionError,
)
from agent_pipeline.kit import uninterrupted

from ..remote.credentials import Credentials
from ..remote.handover import is_handed_over
from ..remote.remote_turn import RemoteTurn
from .approvals import IS_REFUSAL
from .reader import ENDED, FAILED, WAITING, TaskReader
from .transport import as_model_error

logger = getLogger("agent_pipeline")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_MOST_FAILED_POLLS = 5
_SECONDS_FOR_AN_ID, _SECONDS_TO_CANCEL = 1, 5


class TaskFollower:
    def __init__(self, client: Client, address: str, credentials: Credentials, turn: RemoteTurn) -> None:
        self._client = client
        self._address = address
        self._credentials = credentials
        self._turn = turn
        self._reader = TaskReader(turn)
        self._is_identified = asyncio.Event()
        self._answer: Message | None = None

    async def refuse(self, reason: str) -> None:
        """Refuse a question in words by cancelling its task, since the agent would take any reply for the answer."""
        known = self._turn.conversation
        with suppress(TaskNotFoundError, TaskNotCancelableError):
            await self._client.cancel_task(types.CancelTaskRequest(id=known["task_id"]))
        await self._turn.remember(state="canceled", seen=[], pending=[])
        text = "The user refused to answer, so the task was cancelled." + (f" The reason: {reason}" if reason else "")
        ids = {"context_id": known["context_id"], "task_id": known["task_id"], "state": "canceled"}
        await self._turn.say(Message("assistant", text, metadata={"a2a": ids}))

    async def run(self, request: types.SendMessageRequest | None, answer: Message | None = None) -> None:
        """Send the request and follow its task. Without a request, follow the task of an interrupted run.

        `answer` is saved in the session once the server has taken the request.
        """
        self._answer = answer
        # A separate asyncio task, so that after a cancellation we can still learn the id of the task to cancel.
        following = asyncio.create_task(self._follow(request))
        following.add_done_callback(lambda _: self._is_identified.set())
        try:
            await asyncio.wait([following])
            following.result()
        except BaseException as error:
            self._turn.emit = None
            # Leave the task for resume() if the server is away, or if another worker goes on with this run.
            is_moving = isinstance(error, asyncio.CancelledError) and is_handed_over.get()()
            is_left = is_moving or isinstance(error, IncompleteResponseError)
            await uninterrupted(self._stop_following(following) if is_left else self._cancel(following))
            raise
        await self._conclude()

    async def _follow(self, request: types.SendMessageRequest | None) -> None:
        if request is None:
            self._reader.task_id = self._turn.conversation["task_id"]
            self._is_identified.set()
        else:
            await self._send(request)
        if not self._reader.is_settled:
            await self._poll()

    async def _send(self, request: types.SendMessageRequest) -> None:
        reader = self._reader
        try:
            events: Any = self._client.send_message(request)
            async with aclosing(events):
                async for event in events:
                    await self._read(event)
                    # Stop here, since some servers keep the stream open. A snapshot that waits for input does not
                    # count: it may still show the question that we are answering.
                    if reader.status.state in ENDED or (reader.is_settled and event.HasField("status_update")):
                        return
        except A2AError as error:
            if reader.task_id and isinstance(error, A2AClientError):
                return  # The stream broke, but the task goes on.
            is_gone = isinstance(error, TaskNotFoundError | UnsupportedOperationError | InvalidParamsError)
            if reader.task_id or not (is_gone and request.message.task_id):
                raise
            request.message.task_id = ""  # The task that asked has expired, but its conversation may remain.
            await self._send(request)
        if not reader.task_id and not reader.is_settled:
            raise IncompleteResponseError(f"The A2A agent at {self._address} closed the stream without an answer.")

    async def _poll(self) -> None:
        pause, failures = _FIRST_PAUSE, 0
        while not self._reader.is_settled:
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            try:
                task = await self._client.get_task(types.GetTaskRequest(id=self._reader.task_id, history_length=1))
            except A2AError as error:
                failures += 1
                cause = as_model_error(self._address, error, self._credentials)
                if isinstance(cause, AuthenticationError):
                    raise
                if failures == _MOST_FAILED_POLLS or not isinstance(error, A2AClientError):
                    raise IncompleteResponseError(f"The task was lost from sight. {cause}") from None
            else:
                failures = 0
                await self._read(types.StreamResponse(task=task))

    async def _read(self, event: types.StreamResponse) -> None:
        reader = self._reader
        reader.identify(event)
        if not self._is_identified.is_set():
            self._is_identified.set()
            await self._remember(state="working", pending=[])
            if self._answer:
                await self._turn.record(self._answer)
        await reader.read(event)

    async def _remember(self, **changes: Any) -> None:
        context_id = self._reader.context_id or self._turn.conversation.get("context_id", "")
        await self._turn.remember(context_id=context_id, task_id=self._reader.task_id, **changes)

    async def _stop_following(self, following: asyncio.Task[None]) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_identified.wait(), _SECONDS_FOR_AN_ID)
        following.cancel()
        await asyncio.gather(following, return_exceptions=True)

    async def _cancel(self, following: asyncio.Task[None]) -> None:
        await self._stop_following(following)
        if self._reader.task_id and self._reader.status.state not in ENDED:
            try:
                request = types.CancelTaskRequest(id=self._reader.task_id)
                await asyncio.wait_for(self._client.cancel_task(request), _SECONDS_TO_CANCEL)
                await self._remember(state="canceled", seen=[])
            except Exception as error:  # Only log it, since the caller must get the error that ended the run.
                logger.warning("The A2A agent at %s did not cancel its task: %s", self._address, type(error).__name__)

    async def _conclude(self) -> None:
        reader, turn = self._reader, self._turn
        await reader.finish()
        seen = reader.seen if reader.status.state in WAITING else []
        pending = [PendingCall.of(call).to_dict() for call in turn.pending]
        await self._remember(
            state=reader.state,
            seen=seen,
            pending=pending,
            asks_in_words=reader.asks_in_words,
            needs_reply=reader.needs_reply,
        )
        service, reason = f"The A2A agent at {self._address}", get_message_text(reader.status.message)
        if reader.status.state in FAILED:
            raise ModelError(f"{service} reports its task as {reader.state}: {reason or 'no details'}")
        if reader.status.state == TaskState.TASK_STATE_AUTH_REQUIRED:
            raise AuthenticationError(f"{service} needs authorization, after which the session can go on: {reason}")
        if turn.pending and IS_REFUSAL in reader.status.message.metadata:
            raise DecisionError(f"{service} did not take the decision. {reason}")
        if turn.pending and not turn.can_wait:
            raise SessionError(
                f"{turn.pending[0].name} needs approval or an answer, "
                "and a run can only wait in a session. Pass session=."
            )
