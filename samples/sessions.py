"""A conversation that outlasts its process. Run it twice: python sessions.py "I am Ada", then "Who am I?"."""

import sys

from agent_pipeline import Agent, SQLiteHistoryProvider

agent = Agent("openai:gpt-6.2-sol", context_providers=[SQLiteHistoryProvider("chat.db")])
print(agent.run_sync(" ".join(sys.argv[1:]) or "Hello!", session="ada-1", user="ada").text)
