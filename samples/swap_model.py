"""One conversation goes on with another model.

Run it with two model strings, such as: python samples/swap_model.py openai:gpt-6.2-sol anthropic:claude-sonnet-5-6
"""

import sys

from agent_pipeline import Agent, InMemoryHistoryProvider


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"It is 21 degrees and sunny in {city}."


models = sys.argv[1:] or ["openai:gpt-6.2-sol", "openai:gpt-6-luna"]
history = InMemoryHistoryProvider()
for model, question in zip(models, ["What is the weather in Oslo?", "Do I need a coat there?"], strict=True):
    agent = Agent(model, tools=[get_weather], context_providers=[history])
    print(f"{model}: {agent.run_sync(question, session='trip').text}")
