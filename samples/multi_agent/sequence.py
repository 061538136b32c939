"""Agents in a sequence (prompt chaining): each one works on the answer of the one before."""

from agent_pipeline import Agent, Flow, Workflow

model = "openai:gpt-6.2-sol"
outliner = Agent(model, name="outliner", instructions="Outline a short article on the topic.")
writer = Agent(model, name="writer", instructions="Write the article from this outline.")
translator = Agent(model, name="translator", instructions="Translate this article into French.")


async def article(flow: Flow, text: str) -> str:
    for agent in (outliner, writer, translator):
        text = (await flow.run(agent, text)).text
    return text


print(Workflow(article).run_sync("Green tea").text)
