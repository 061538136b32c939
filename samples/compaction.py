"""A conversation of any length within a token budget. The store still has every message."""

import asyncio

from agent_pipeline import Agent, Compaction


async def main() -> None:
    agent = Agent("openai:gpt-6.2-sol", instructions="Answer in a paragraph.", context_providers=[Compaction(1000)])
    for planet in ("Mercury", "Venus", "Earth", "Mars", "Jupiter", "Saturn", "Uranus", "Neptune"):
        await agent.run(f"Tell me about {planet}.", session="tour")
    print((await agent.run("Which planet did I ask about first?", session="tour")).text)
    print(len(await agent.history.get_messages("tour")), "messages are stored.")


asyncio.run(main())
