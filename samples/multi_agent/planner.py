"""A planner with workers (orchestrator and workers): it plans tasks, reads their results, and plans again."""

from pydantic import BaseModel, Field

from agent_pipeline import Agent, Flow, Limits, Workflow

model = "openai:gpt-6.2-sol"
planner = Agent(model, name="planner", instructions="List the tasks that are still open. If none is, give the answer.")
worker = Agent(model, name="worker", instructions="Do this one task, and report briefly.")


class Plan(BaseModel):
    tasks: list[str] = Field(description="Tasks that can be done at the same time, each complete in itself")
    answer: str = Field(description="The answer to the goal, once no task is left")


async def solve(flow: Flow, goal: str) -> str:
    notes = f"Goal: {goal}"
    while (plan := (await flow.run(planner, notes, output_type=Plan)).output).tasks:
        reports = await flow.gather(*[flow.run(worker, task) for task in plan.tasks])
        for task, report in zip(plan.tasks, reports, strict=True):
            notes += f"\nDone: {task}\nResult: {report.text}"
    return plan.answer


workflow = Workflow(solve, limits=Limits(tokens=200_000))  # This stops a planner that never finishes.
print(workflow.run_sync("Is Oslo or Bergen better for a weekend in May?").text)
