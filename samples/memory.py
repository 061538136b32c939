"""Remembers without a session. Run it twice: python memory.py "My cat is called Miso", then "Who is my cat?"."""

import sys

from agent_pipeline import Agent, MemoryProvider, SQLiteIndex

agent = Agent("openai:gpt-6.2-sol", context_providers=[MemoryProvider(SQLiteIndex("memory.db"))])
print(agent.run_sync(" ".join(sys.argv[1:]) or "Hello!", user="ada").text)
