"""How many requests an agent on the local model carries out, judged by the final state and the answer."""

import argparse
import asyncio
import re
import sys
import time
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from agent_pipeline import Agent, AgentError, ChatOptions, Limits
from agent_providers.local import LocalClient

from .local_requests import worlds

SMALLEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TARGETS = {"tuned": 16, "fresh": 0, "smallest": 2}
WORLDS = {"lights": (worlds.lights, "You look after the lights."), "tasks": (worlds.tasks, "You keep a task list.")}


def cases(group: str) -> list[dict[str, Any]]:
    folder = Path(__file__).with_name("local_requests")
    files = {world: yaml.safe_load((folder / f"{world}.yaml").read_bytes()) for world in WORLDS}
    return [case | {"world": world} for world, groups in files.items() for case in groups.get(group, ())]


def faults(case: dict[str, Any], before: dict[Any, Any], after: dict[Any, Any], answer: str) -> list[str]:
    expected = dict(before)
    for id, change in case.get("changes", {}).items():
        expected[id] = change and before.get(id, {}) | change
    wrong = [id for id in expected | after if str(after.get(id)).lower() != str(expected.get(id)).lower()]
    return [
        *(f"{id} is {after.get(id)}" for id in wrong),
        *(f"the answer lacks /{words}/" for words in case["says"] if not re.search(words, answer, re.I)),
        *(f"the answer has /{words}/" for words in [*case.get("never", ()), '{"'] if re.search(words, answer, re.I)),
    ]


async def passes(client: LocalClient, case: dict[str, Any]) -> bool:
    world, instructions = WORLDS[case["world"]]
    started = time.monotonic()
    async with world() as (tools, state):
        before = deepcopy(state)
        options = ChatOptions(max_output_tokens=300, **case.get("options", {}))
        agent = Agent(client, instructions=instructions, tools=tools, options=options, limits=Limits(model_calls=8))
        try:
            response = await agent.run(case["request"])
            found = faults(case, before, state, response.text)
        except AgentError as error:
            if error.response is None:
                raise
            response, found = error.response, [str(error)]
    print(f"{'FAIL' if found else 'ok':4} {time.monotonic() - started:4.0f} s  {case['request']}")
    calls = [f"{call.name} {call.arguments}" for call in response.tool_calls]
    print(*(f"{'':13}{line}" for line in [*calls, repr(response.text), *found]), sep="\n", flush=True)
    return not found


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true", help=f"two requests, on {SMALLEST_MODEL}")
    smallest = parser.parse_args().smallest
    missed = False
    async with LocalClient(SMALLEST_MODEL) if smallest else LocalClient() as client:
        await client.load()
        for group in ["smallest"] if smallest else ["tuned", "fresh"]:
            results = [await passes(client, case) for case in cases(group)]
            print(f"\n{client.model}, {group}: {sum(results)} of {len(results)}\n")
            missed |= sum(results) < TARGETS[group]
    return int(missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
