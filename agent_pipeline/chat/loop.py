"""The tool loop. There is one, for runs that are streamed and not, new and resumed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..contracts.context_provider import checked
from ..contracts.contexts import ChatContext, FunctionContext
from ..contracts.protocols import SupportsChatGetResponse
from ..middleware.marks import Middleware
from ..middleware.relay import Relay
from ..sessions.pairing import REPAIR, last_turn, paired
from ..values.errors import AgentError, LimitError, ModelError
from ..values.interruptions import attach_work
from ..values.messages import Message
from ..values.options import Limits
from ..values.parts import Part, ToolCall, ToolResult
from ..values.responses import ChatResponse
from .invoker import Invoker
from .run import Run
from .turn import TURN_ID, ToolTurn

_MOST_REPAIRS = 2


class FunctionInvocationLayer:
    """Calls the model, runs the tools that it asks for, and repeats until it answers."""

    def __init__(
        self,
        inner: SupportsChatGetResponse,
        middleware: Iterable[Middleware[FunctionContext, ToolResult]] = (),
        *,
        limits: Limits | None = None,
    ) -> None:
        middleware = tuple(middleware)
        self.inner = inner
        self._has_guards = bool(middleware or limits)
        self._invoker = Invoker(middleware, limits or Limits())

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Return every message of the loop, with the usage of all its model calls."""
        run = ctx._run or Run()
        if run.in_loop:
            return await self._yield_to_outer_loop(ctx)
        run.in_loop = True
        try:
            await _Loop(self.inner, self._invoker, ctx, run).finish()
        except AgentError as error:
            attach_work(error, run.response())
            raise
        finally:
            run.in_loop = False
        return ChatResponse(run.messages, usage=run.usage, finish_reason=run.finish_reason)

    async def _yield_to_outer_loop(self, ctx: ChatContext) -> ChatResponse:
        """If this loop ran the tools, the outer loop's middleware would never see them."""
        if self._has_guards:
            raise ValueError(
                "A tool loop with function middleware or limits is wrapped in another, where they cannot apply. "
                "Give them to the agent, give the agent the ChatClient itself, or pass wrap_client=False."
            )
        return await self.inner.get_response(ctx)


class _Loop:
    def __init__(self, client: SupportsChatGetResponse, invoker: Invoker, ctx: ChatContext, run: Run) -> None:
        self._client = client
        self._invoker = invoker
        self._run = run
        self._relay = Relay.over(ctx.emit) if ctx.emit else None
        self._ctx = ctx.replace(emit=self._relay, _run=run)
        self._messages = list(paired(ctx.messages))
        self._call_ids: set[str] | None = None
        self._repairs = 0

    async def finish(self) -> None:
        run = self._run
        answer = await self._resume() if run.decisions is not None else None
        while not run.pending and (answer is None or await self._ask_for_repair(answer)):
            answer = await self._step()

    async def _step(self) -> str | None:
        """One model call and its tool calls. Returns the answer, if that ends the run."""
        since = len(self._relay.sent) if self._relay else 0
        response = await self._call_model()
        messages = self._with_unique_call_ids(response.messages)
        self._messages += messages
        if not any(message.tool_calls for message in messages):
            await self._run.record(*messages)
            await self._announce(since, messages)
            return response.text
        turn = ToolTurn(self._invoker, self._ctx, self._run, messages[-1])
        await turn.begin(messages, cut_off=response.finish_reason not in ("stop", "tool_calls"))
        await self._announce(since, messages)
        return await self._complete(turn)

    async def _resume(self) -> str | None:
        run = self._run
        assert run.journal is not None  # The agent resumes only sessions.
        message, results = last_turn(run.journal.messages)
        if message is None:
            return None
        if not message.tool_calls:  # The run had finished, though its caller may never have heard.
            run.messages.append(message)
            return message.text
        await self._prepare_call()  # For the tools that providers offer.
        while self._messages and self._messages[-1].role == "tool":
            self._messages.pop()
        turn = ToolTurn(self._invoker, self._ctx, run, message)
        await turn.resume(results)
        return await self._complete(turn)

    async def _complete(self, turn: ToolTurn) -> str | None:
        self._messages += await turn.run_calls()
        if self._ctx.options.tool_choice not in (None, "auto", "none"):  # Or the model could never answer.
            self._ctx = self._ctx.replace(options=replace(self._ctx.options, tool_choice=None))
        if (answer := turn.final_answer()) is not None:
            self._run.finish_reason = "stop"
            await self._append(Message("assistant", answer))
        return answer

    async def _call_model(self) -> ChatResponse:
        run, limits = self._run, self._invoker.limits
        if limits.model_calls is not None and run.model_calls >= limits.model_calls:
            raise LimitError(f"The run reached its limit of {limits.model_calls} model calls: Limits(model_calls=).")
        if limits.tokens is not None and run.usage.total_tokens >= limits.tokens:
            raise LimitError(f"The run reached its limit of {limits.tokens} tokens: Limits(tokens=).")
        run.model_calls += 1
        ctx = await self._prepare_call()
        usage = run.usage
        response = await self._client.get_response(ctx)
        if run.usage is usage:  # Otherwise the middleware layer has counted each attempt.
            run.usage += response.usage
        run.finish_reason = response.finish_reason
        return response

    async def _prepare_call(self) -> ChatContext:
        ctx = self._ctx.replace(messages=self._messages)
        for provider in self._run.providers:
            ctx = checked(await provider.before_model_call(ctx), provider)
        self._run.offer(ctx)
        return ctx

    def _with_unique_call_ids(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Some servers give no id, or the same on every turn, and an old approval must never fit a new call."""
        if not any(message.tool_calls for message in messages):
            return messages
        if self._call_ids is None:
            self._call_ids = {call.id for message in self._messages for call in message.tool_calls}
            self._call_ids.update(self._run.journal.state.get("spent", ()) if self._run.journal else ())
        ids = self._call_ids

        def unique(part: Part) -> Part:
            if isinstance(part, ToolCall):
                if not part.id or part.id in ids:
                    part = replace(part, id=f"call_{os.urandom(12).hex()}")
                ids.add(part.id)
            return part

        # The parts of a response with calls form one message, which the results will follow.
        parts = [unique(part) for message in messages for part in message.parts]
        return [Message("assistant", parts, metadata={**messages[-1].metadata, TURN_ID: os.urandom(12).hex()})]

    async def _ask_for_repair(self, answer: str) -> bool:
        if (output_format := self._ctx.output_format) is None:
            return False
        try:
            self._run.output = output_format.parse(answer)
        except ValueError as error:
            if self._repairs == _MOST_REPAIRS or self._run.finish_reason != "stop":
                raise ModelError(
                    f"The model gave no valid {output_format.name} after {self._repairs} repairs "
                    f"(finish reason: {self._run.finish_reason}): {error}"
                ) from None
            self._repairs += 1
            request = f"That answer is not valid: {error}\nAnswer again, with only JSON that fits the schema."
            await self._append(Message("user", request, metadata={REPAIR: True}))
            return True
        return False

    async def _append(self, message: Message) -> None:
        self._messages.append(message)
        await self._run.record(message)
        await self._announce(len(self._relay.sent) if self._relay else 0, [message])

    async def _announce(self, since: int, messages: Sequence[Message]) -> None:
        if self._relay:
            await self._relay.settle(since, messages, "The chat client")
