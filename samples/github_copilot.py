"""Let GitHub Copilot read files but not change them. It needs `npm install -g @github/copilot`."""

import asyncio

from agent_providers.copilot import GitHubCopilotAgent


async def main() -> None:
    async with (
        GitHubCopilotAgent(available_tools=["view", "glob"]) as copilot,
        copilot.stream("What does the project in this folder do?") as stream,
    ):
        async for update in stream:
            print(update.text, end="", flush=True)
    print()


asyncio.run(main())
