"""Give each user a budget of tokens over all of their runs. `Limits` counts within one run."""

from collections import Counter

from agent_pipeline import Agent, ChatContext, ChatResponse, LimitError, Next, live


@live
class Budget:
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self.spent: Counter[str | None] = Counter()

    async def __call__(self, ctx: ChatContext, call_next: Next) -> ChatResponse:
        if self.spent[ctx.user] >= self.tokens:
            raise LimitError(f"{ctx.user} has used up the budget of {self.tokens} tokens.")
        response = await call_next(ctx)
        self.spent[ctx.user] += response.usage.total_tokens
        return response


agent = Agent("openai:gpt-6.2-sol", chat_middleware=[Budget(tokens=10)])
for user in ("alice", "alice", "bob"):
    try:
        print(agent.run_sync("Tell me a short joke.", user=user).text)
    except LimitError as error:
        print(error)
