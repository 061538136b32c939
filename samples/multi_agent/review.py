"""Human-in-the-loop: a draft waits for a person's review, for days if need be, while no process runs.

python samples/multi_agent/review.py                 writes a draft, or shows the one that waits
python samples/multi_agent/review.py "Be shorter."   has it revised
python samples/multi_agent/review.py ok              publishes it
"""

import asyncio
import sys

from agent_pipeline import Agent, Answer, Flow, SQLiteHistoryProvider, Workflow

writer = Agent("openai:gpt-6.2-sol", name="writer", instructions="Write a short announcement.")


def publish(text: str) -> str:
    return f"Published: {text}"


async def announce(flow: Flow, topic: str) -> str:
    draft = await flow.run(writer, topic)
    while (review := await flow.ask(draft.text)) != "ok":
        draft = await flow.run(writer, f"Revise this: {draft.text}\nThe reviewer says: {review}")
    return await flow.call(publish, text=draft.text)


async def main(review: str) -> None:
    workflow = Workflow(announce, history=SQLiteHistoryProvider("reviews.db"))
    if pending := await workflow.pending("new-kettle"):
        response = await workflow.resume("new-kettle", {pending[0].id: Answer(review)} if review else None)
    else:
        response = await workflow.run("Our new kettle", session="new-kettle")
    print(f"To review: {response.pending[0].arguments['question']}" if response.pending else response.text)


asyncio.run(main(" ".join(sys.argv[1:])))
