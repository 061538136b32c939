"""Fan-out and fan-in: several agents answer in parallel, and one more sums up what they said."""

from agent_pipeline import Agent, Flow, Workflow

model = "openai:gpt-6.2-sol"
experts = [
    Agent(model, name=field, instructions=f"Judge the idea as an expert in {field}, in three sentences.")
    for field in ("law", "marketing", "finance")
]
editor = Agent(model, name="editor", instructions="Sum these opinions up, and recommend yes or no.")


async def assess(flow: Flow, idea: str) -> str:
    opinions = await flow.gather(*[flow.run(expert, idea) for expert in experts])
    summary = await flow.run(editor, "\n\n".join(f"{each.author}: {each.text}" for each in opinions))
    return summary.text


print(Workflow(assess).run_sync("Deliver tea by drone.").text)
