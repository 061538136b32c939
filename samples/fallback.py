"""A second model answers when the first cannot."""

from agent_pipeline import Agent, FallbackClient
from agent_providers.openai import OpenAIChatClient

# Without retries, the first failure moves on at once.
client = FallbackClient([OpenAIChatClient("gpt-4o", max_retries=0), "openai:gpt-4o-mini"])
print(Agent(client).run_sync("Name a lighthouse.").text)
