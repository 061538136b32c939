"""What type checkers must infer and must refuse. Both are set to fail on an ignore that silences nothing."""

# pyright: reportUnnecessaryTypeIgnoreComment=true

from dataclasses import dataclass
from typing import assert_type

from agent_pipeline import Agent, AgentContext, ChatContext, ChatResponse, FunctionContext, Next, ToolContext, tool


@dataclass
class Shop:
    stock: int


@tool
def count(item: str, context: ToolContext[Shop]) -> int:
    return assert_type(context.deps, Shop).stock


@tool(timeout=5)
async def order(item: str, number: int = 1) -> str:
    return item * number


class Clerk(Agent[Shop]):
    @tool
    def greet(self, name: str) -> str:
        return name


async def for_shops(ctx: ChatContext[Shop], call_next: Next) -> ChatResponse:
    return await call_next(ctx.replace(instructions=f"{assert_type(ctx.deps.stock, int)} left"))


async def for_numbers(ctx: ChatContext[int], call_next: Next) -> ChatResponse:
    return await call_next(ctx)


async def main(run: AgentContext, chat: ChatContext, call: FunctionContext) -> None:
    assert_type(count("lamp", ToolContext(deps=Shop(1))), int)
    assert_type(await order("lamp", number=2), str)
    assert_type(Clerk("openai:model").greet("Ada"), str)
    await order(7)  # type: ignore[arg-type]
    Clerk("openai:model").greet()  # type: ignore[call-arg]

    agent = Agent[Shop]("openai:model", tools=[count, order], chat_middleware=[for_shops])
    await agent.run("How many?", deps=Shop(3))
    await agent.run("How many?", deps="a string")  # type: ignore[call-overload]
    Agent[Shop]("openai:model", chat_middleware=[for_numbers])  # type: ignore[list-item]
    await Agent("openai:model", tools=[count]).run("Anything goes without a type.", deps="a string")

    assert_type(run.replace(messages="Hello", user="ada"), AgentContext)
    assert_type(chat.replace(tools=[count], instructions="Be brief."), ChatContext)
    assert_type(call.replace(arguments={}), FunctionContext)
    run.replace(tools=[])  # type: ignore[call-arg]
    chat.replace(instuctions="A typo.")  # type: ignore[call-arg]
    call.replace(arguments="a string")  # type: ignore[arg-type]
