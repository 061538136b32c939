"""A tool loop of your own: after three model calls, it takes the tools away, so that the model has to answer.

`ToolInvoker` saves each step and makes the calls, so approvals, resume, streaming and limits all work.
"""

import asyncio

from agent_pipeline import Agent, ChatContext, ChatResponse, SupportsChatGetResponse, ToolInvoker, tool
from agent_pipeline.kit import as_client


class ImpatientLoop:
    def __init__(self, inner: SupportsChatGetResponse, most_calls: int = 3) -> None:
        self.inner = inner
        self.most_calls = most_calls
        self.invoker = ToolInvoker()

    async def get_response(self, ctx: ChatContext) -> ChatResponse:
        run = ctx.run
        assert run is not None, "Use this loop in an agent."
        ctx = ctx.replace(messages=await self.invoker.resume_calls(ctx))
        while not run.loop.is_ending:
            run.meter.count_model_call()
            is_last = run.meter.model_calls > self.most_calls
            answer = await self.inner.get_response(ctx.replace(tools=[]) if is_last else ctx)
            ctx = ctx.replace(messages=await self.invoker.take_answer(ctx, answer))
            if is_last or not answer.tool_calls:
                break
        return ChatResponse(run.messages, finish_reason=run.finish_reason)


@tool(requires_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"Order {order} was refunded."


async def main() -> None:
    agent = Agent(ImpatientLoop(as_client("openai:gpt-6.2-sol")), tools=[refund], wrap_client=False)
    response = await agent.run("Refund order 7", session="ada-1")
    decisions = {call.id: input(f"Run {call.name} {call.arguments}? ") == "yes" for call in response.pending}
    async with agent.stream_resume("ada-1", decisions) as stream:
        async for update in stream:
            print(update.text, end="", flush=True)


asyncio.run(main())
