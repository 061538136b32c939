"""Talk to a Copilot Studio agent, given its connection string and an access token."""

import os

from agent_providers.copilot_studio import CopilotStudioAgent

agent = CopilotStudioAgent(
    direct_connect_url=os.environ["COPILOT_STUDIO_URL"], token=os.environ["COPILOT_STUDIO_TOKEN"]
)
for question in ("When are you open?", "And on Sundays?"):
    print(agent.run_sync(question, session="visitor").text)
