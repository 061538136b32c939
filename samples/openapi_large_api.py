"""An agent counts a repository's issues by label, on a Gitea server with hundreds of operations.

Set GITEA_URL, GITEA_TOKEN and GITEA_REPOSITORY, such as acme/shop.
"""

import asyncio
import os

from agent_pipeline import Agent, ToolSearch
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
        fields=True,
    )
    agent = Agent("openai:gpt-6.2-sol", context_providers=[ToolSearch([git])])
    response = await agent.run(
        f"List the issues of the repository {os.environ['GITEA_REPOSITORY']}. Count them by label."
    )
    print(response.text)


asyncio.run(main())
