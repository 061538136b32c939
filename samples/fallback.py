"""A second model answers when the first cannot."""

from agent_pipeline import Agent, FallbackClient
from agent_providers.openai import OpenAIChatClient

# Without retries, the first failure moves on at once.
client = FallbackClient([OpenAIChatClient("gpt-5.4-mini", max_retries=0), "openai:gpt-6-luna"])
print(Agent(client).run_sync("Name a lighthouse.").text)
