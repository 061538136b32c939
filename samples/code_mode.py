"""An agent counts a repository's issues by label in a few lines of code, and reads only the counts.

Set GITEA_URL, GITEA_TOKEN and GITEA_REPOSITORY, such as acme/shop. It needs the extra `code`.
"""

import asyncio
import os

from agent_pipeline import Agent
from agent_providers.code import CodeMode
from openapi_plugins import OpenAPIPlugin


async def main() -> None:
    url = os.environ["GITEA_URL"]
    git = await OpenAPIPlugin.load(
        f"{url}/swagger.v1.json",
        name="git",
        server_url=f"{url}/api/v1",
        credentials={"AuthorizationHeaderToken": f"token {os.environ['GITEA_TOKEN']}"},
        include="GET",
        paging=True,
    )
    agent = Agent("openai:gpt-6.2-sol", context_providers=[CodeMode([git])])
    response = await agent.run(f"Count the issues of the repository {os.environ['GITEA_REPOSITORY']} by label.")
    print(response.text)


asyncio.run(main())
