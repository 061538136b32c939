"""The input tokens and the CPU time that jobs take on a real Gitea, which must be on PATH.

The model is a stand-in that sees only the request. Each answer is checked. `--smallest` has 60 issues, and one round.
"""

import argparse
import asyncio
import json
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import httpx

from agent_pipeline import Agent, File, Limits, ToolSearch
from agent_providers.openai import OpenAIChatClient
from openapi_plugins import OpenAPIPlugin
from tests.support.gitea import Gitea

SHOP = {"owner": "acme", "repo": "shop"}
LIST, ATTACH = "git-issueListIssues", "git-issueCreateIssueAttachment"
COUNT = "Count the issues of the repository acme/shop by label."
ZIP = File(bytes(range(256)) * 4096, name="logs.zip")
MOST_TOKENS = 16_000
Step = str | tuple[str, dict[str, Any]]  # An answer, or a call.
Policy = Callable[[list[Any], str], Step]  # From the results of its calls so far, and the request's text.


def count_at_once(results: list[Any], request: str) -> Step:
    return by_label(results[0]) if results else (LIST, SHOP | {"_all_pages": True, "_fields": ["labels.name"]})


def count_by_notes(results: list[Any], request: str) -> Step:
    if not results or isinstance(results[-1], dict):
        return LIST, results[-1]["next_arguments"] if results else SHOP
    return by_label([*(issue for page in results[:-1] for issue in page["data"]), *results[-1]])


def by_label(issues: list[Any]) -> str:
    return json.dumps(Counter(label["name"] for issue in issues for label in issue["labels"]))


def attach(results: list[Any], request: str) -> Step:
    reference = re.findall(r"file:[0-9a-f]{8}", request)[0]
    return str(results[0]["size"]) if results else (ATTACH, SHOP | {"index": 1, "attachment": reference})


class StandIn:
    """Speaks Chat Completions, and searches for a tool that is not on offer. It keeps count of its own CPU time."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.calls = self.tokens = 0
        self.seconds = 0.0

    def __call__(self, request: httpx.Request) -> httpx.Response:
        start, body = time.thread_time(), json.loads(request.content)
        self.calls += 1
        self.tokens += len(request.content) // 4
        answers = [each for each in body["messages"] if each["role"] == "tool"]
        results = [json.loads(each["content"]) for each in answers if each["tool_call_id"].startswith("git-")]
        step = self._policy(results, json.dumps(body["messages"][:2]))
        message: dict[str, Any] = {"content": step}
        if isinstance(step, tuple):
            is_offered = any(tool["function"]["name"] == step[0] for tool in body["tools"])
            name, arguments = step if is_offered else ("find_tools", {"query": step[0]})
            function = {"name": name, "arguments": json.dumps(arguments)}
            message = {"tool_calls": [{"id": f"{name[:4]}{self.calls}", "type": "function", "function": function}]}
        self.seconds += time.thread_time() - start
        return httpx.Response(200, json={"choices": [{"message": message, "finish_reason": "stop"}]})


async def measure(title: str, policy: Policy, asked: Any, expected: Any, rounds: int, **settings: Any) -> int:
    """Print a row and return its tokens. A first run, which builds schemas and the search's index, is not timed."""
    seconds = []
    for _ in range(rounds + 1):
        model = StandIn(policy)
        async with httpx.AsyncClient(transport=httpx.MockTransport(model)) as http:
            client = OpenAIChatClient("stand-in", base_url="http://127.0.0.1/v1", http_client=http)
            start = time.process_time()
            response = await Agent(client, limits=Limits(model_calls=100), **settings).run(asked)
            seconds.append(time.process_time() - start - model.seconds)
        if json.loads(response.text) != expected:
            sys.exit(f"{title}: the answer is {response.text}, not {expected}.")
    print(f"| {title} | {model.calls} | {model.tokens:,} | {median(seconds[1:]) * 1000:.0f} ms |", flush=True)
    return model.tokens


async def main(gitea: Gitea, issues: int, rounds: int) -> int:
    """Returns the tokens of the job that has a target."""
    labels = [("bug", "feature", "question")[number % 3] for number in range(issues)]
    gitea.add_repository("acme", "shop", labels)
    login: dict[str, Any] = {"name": "git", "credentials": {"AuthorizationHeaderToken": f"token {gitea.tokens['ada']}"}}
    git = await OpenAPIPlugin.load(f"{gitea.url}/swagger.v1.json", paging=True, fields=True, **login)
    plain = OpenAPIPlugin(git.document, include="issueListIssues", **login)
    search, counts = [ToolSearch(git)], Counter(labels)
    small = [ToolSearch(git, max_tokens=2000)]
    print(f"{len(git.tools)} operations, {issues} issues\n| Job | Model calls | Input tokens | Client CPU |")
    async with git, plain:
        tokens = await measure("Count", count_at_once, COUNT, counts, rounds, context_providers=search)
        await measure("Count, max_tokens=2000", count_at_once, COUNT, counts, rounds, context_providers=small)
        await measure("Count, with no option", count_by_notes, COUNT, counts, rounds, tools=[plain])
        asked = ["Attach this file to issue 1 of acme/shop.", ZIP]
        await measure("Attach 1 MB", attach, asked, len(ZIP.data), rounds, context_providers=search)
    return tokens


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    size = (60, 1) if parser.parse_args().smallest else (400, 3)
    if not shutil.which("gitea"):
        sys.exit("Put gitea on PATH. scripts/install-services installs it.")
    with tempfile.TemporaryDirectory() as folder, Gitea(Path(folder)) as server:
        used = asyncio.run(main(server, *size))
    sys.exit(f"The count took more than {MOST_TOKENS:,} tokens." if used > MOST_TOKENS else 0)
