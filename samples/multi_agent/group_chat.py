"""A group chat: a manager reads the discussion so far, and picks the next speaker or ends it."""

from typing import Literal

from agent_pipeline import Agent, Flow, Workflow

model = "openai:gpt-6.2-sol"
speakers = {
    "engineer": Agent(model, name="engineer", instructions="Say briefly what can be built."),
    "designer": Agent(model, name="designer", instructions="Say briefly what users need."),
}
manager = Agent(model, name="manager", instructions="Pick who speaks next, or nobody once the group agrees.")
NextSpeaker = Literal["engineer", "designer", "nobody"]


async def discuss(flow: Flow, question: str) -> str:
    transcript = f"user: {question}"
    for _ in range(8):
        name = (await flow.run(manager, transcript, output_type=NextSpeaker)).output
        if name == "nobody":
            break
        said = await flow.run(speakers[name], transcript)
        transcript += f"\n{name}: {said.text}"
    return transcript


print(Workflow(discuss).run_sync("Should our kettle have a screen?").text)
