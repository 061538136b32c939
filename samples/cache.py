"""Answer a repeated model call from memory. A listener gets the cached answer as a stream all the same."""

from agent_pipeline import Agent, ChatContext, ChatResponse, Next, Usage, live


@live
class Cache:
    def __init__(self, size: int = 1000) -> None:
        self.size = size
        self.responses: dict[str, ChatResponse] = {}

    async def __call__(self, ctx: ChatContext, call_next: Next) -> ChatResponse:
        messages = [message.to_dict()["parts"] for message in ctx.messages]
        key = repr((ctx.user, ctx.instructions, messages, ctx.tools, ctx.options, ctx.output_type))
        if key in self.responses:
            return self.responses[key].replace(usage=Usage())
        response = self.responses[key] = await call_next(ctx)
        if len(self.responses) > self.size:
            del self.responses[next(iter(self.responses))]
        return response


agent = Agent("openai:gpt-6.2-sol", chat_middleware=[Cache()])
for _ in range(2):
    response = agent.run_sync("What is the capital of Norway?")
    print(f"{response.text} ({response.usage.total_tokens} tokens)")
