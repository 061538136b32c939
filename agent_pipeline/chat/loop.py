"""The tool loop. There is one, for runs that are streamed and not, new and resumed."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..contracts.answers import recorded_answer
from ..contracts.contexts import ChatContext, FunctionContext
from ..contracts.middleware import Middleware
from ..contracts.protocols import SupportsChatGetResponse, layers_of
from ..handles.meter import Meter
from ..handles.run import Run
from ..middleware.relay import Relay
from ..tools.collection import unsettled
from ..tools.tool import Tool
from ..values.errors import AgentError
from ..values.interruptions import attach_work
from ..values.options import Limits
from ..values.output import OutputRepair
from ..values.parts import ToolResult
from ..values.responses import ChatResponse
from .invoker import ToolInvoker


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
        guards_text = any(getattr(layer, "guards_text", False) for layer in layers_of(inner))
        self._invoker = ToolInvoker(middleware, limits, guards_text=guards_text)

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        """Return every message of the loop, with the usage of all its model calls."""
        run = ctx.run or Run()
        if run.loop.status == "reserved" and not any(tool in run.loop.tools for tool in ctx.tools):
            run = Run(meter=Meter(run.meter))  # A context provider has a question of its own for a model.
        elif run.loop.status != "free":
            return await self._leave_tools_to_the_run(ctx)
        run.loop.status, run.loop.is_ending = "running", False
        run.meter.limits = self._invoker.limits.within(run.meter.limits)
        try:
            await _Loop(self.inner, self._invoker, ctx, run).finish()
        except AgentError as error:
            attach_work(error, run.response())
            raise
        finally:
            run.loop.status = "free"
        charges = tuple(run.meter.charges)
        response = ChatResponse(
            run.messages, usage=run.meter.usage, finish_reason=run.finish_reason, charges=charges, tools=ctx.tools
        )
        if ctx.answers is not None:
            ctx.answers.append(response)
        return response

    async def _leave_tools_to_the_run(self, ctx: ChatContext) -> ChatResponse:
        """If this second loop ran the tools, the middleware of the run's own loop would never see them."""
        if self._has_guards:
            raise ValueError(
                "A tool loop with function middleware or limits is wrapped in another, where they cannot apply. "
                "Give them to the agent, give the agent the ChatClient itself, or pass wrap_client=False."
            )
        return await recorded_answer(self.inner, self.inner.get_response, ctx)


class _Loop:
    def __init__(self, client: SupportsChatGetResponse, invoker: ToolInvoker, ctx: ChatContext, run: Run) -> None:
        self._client = client
        self._invoker = invoker
        self._run = run
        self._relay = Relay.over(ctx.emit) if ctx.emit else None
        self._ctx = ctx.replace(emit=self._relay, run=run, answers=None)
        self._prepared: Sequence[Tool] = ()
        self._offers_file_tool = False

    async def finish(self) -> None:
        run, repair = self._run, OutputRepair(self._ctx.output_type)
        # Providers may offer the tools that a resumed run is to call.
        tools = (await self._prepare_call()).tools if run.decisions is not None and run.session.unanswered() else None
        resumed = self._ctx if tools is None else self._ctx.replace(tools=tools)
        self._ctx = self._ctx.replace(messages=await self._invoker.resume_calls(resumed))
        while True:
            while not run.loop.is_ending:
                await self._step()
            is_answered = not run.pending and not (run.messages and run.messages[-1].role == "tool")
            if self._ctx.output_type is None or not (is_answered and await self._ask_for_repair(repair)):
                return
            run.loop.is_ending = False

    async def _step(self) -> None:
        """One model call and its tool calls."""
        run, ctx = self._run, self._ctx
        if ctx.options.tool_choice not in (None, "auto", "none") and run.messages and run.messages[-1].role == "tool":
            # A forced choice holds for one turn, or the model could never answer.
            self._ctx = ctx = ctx.replace(options=replace(ctx.options, tool_choice=None))
        run.meter.count_model_call()
        since = len(self._relay.sent) if self._relay else 0
        request = await self._prepare_call()
        run.meter.check()  # A provider may have asked a model, as for a summary.
        response = await recorded_answer(self._client, self._client.get_response, request)
        run.meter.check_prices()
        if self._relay:  # The calls are announced once they are saved.
            await self._relay.settle(since, response.messages, "The chat client", calls=False)
        self._ctx = ctx.replace(messages=await self._invoker.take_answer(ctx, response))
        if not response.tool_calls:
            run.loop.end()

    async def _prepare_call(self) -> ChatContext:
        ctx = self._with_references(await self._with_prepared_tools(self._ctx))
        for hook in self._run.loop.before_model_call:
            ctx = self._with_references(await self._with_prepared_tools(await hook(ctx)))
        return ctx

    def _with_references(self, ctx: ChatContext) -> ChatContext:
        """Once one agent has a tool that takes files, the agents that it calls see references too, to pass them on."""
        session = self._run.session
        if session.shown_files is None and not self._offers_file_tool:
            return ctx
        return ctx.replace(messages=session.show_files(ctx.messages), input=session.show_files(ctx.input))

    async def _with_prepared_tools(self, ctx: ChatContext) -> ChatContext:
        if ctx.tools is not self._prepared:
            tools = unsettled(ctx.tools)
            if unprepared := [tool for tool in tools if not tool.is_prepared]:
                await asyncio.to_thread(_prepare_all, unprepared)
            self._prepared, self._offers_file_tool = ctx.tools, any(tool.takes_files for tool in tools)
        return ctx

    async def _ask_for_repair(self, repair: OutputRepair) -> bool:
        run = self._run
        if (request := repair.request_for(ChatResponse(run.messages, finish_reason=run.finish_reason))) is None:
            run.output = repair.output
            return False
        self._ctx = self._ctx.replace(messages=(*self._ctx.messages, request))
        await run.session.save([request])
        if self._relay:
            await self._relay.settle(len(self._relay.sent), [request], "The chat client")
        return True


def _prepare_all(tools: Iterable[Tool]) -> None:
    for tool in tools:
        tool.prepare()
