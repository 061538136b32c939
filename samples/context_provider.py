"""A context provider that tells the model the date and the user's plan, and logs how each run ended."""

from datetime import date

from agent_pipeline import Agent, AgentResponse, ChatContext, ContextProvider

PLANS = {"alice": "premium"}


class Account(ContextProvider):
    async def before_run(self, ctx: ChatContext) -> ChatContext:
        return ctx.add(instructions=f"Today is {date.today()}. The user's plan is {PLANS.get(ctx.user or '', 'free')}.")

    async def after_run(self, ctx: ChatContext, response: AgentResponse) -> None:
        print(f"{ctx.user}: {response.status}")


print(Agent("openai:gpt-6.2-sol", context_providers=[Account()]).run_sync("Which plan do I have?", user="alice").text)
