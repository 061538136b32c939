"""Reflection: a writer revises until a critic is content, for at most three rounds."""

from pydantic import BaseModel

from agent_pipeline import Agent, Flow, Workflow

model = "openai:gpt-6.2-sol"
writer = Agent(model, name="writer", instructions="Write one slogan, and nothing else.")
critic = Agent(model, name="critic", instructions="Accept a slogan only if it is short and concrete.")


class Critique(BaseModel):
    is_good: bool
    advice: str


async def slogan(flow: Flow, product: str) -> str:
    draft = await flow.run(writer, product)
    for _ in range(3):
        critique = (await flow.run(critic, draft.text, output_type=Critique)).output
        if critique.is_good:
            break
        draft = await flow.run(writer, f"{product}\nYour last slogan: {draft.text}\nAdvice: {critique.advice}")
    return draft.text


print(Workflow(slogan).run_sync("A kettle that boils in a minute").text)
