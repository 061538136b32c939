"""How often `ToolSearch` finds the operations that a request needs, beside plain BM25, MiniLM and their fusion.

The documents and most requests are read from ../shared. `--smallest` runs one API without a model.
"""

import argparse
import asyncio
import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from agent_pipeline import Document, Embedder, ToolSearch
from agent_providers.local import LocalEmbedder
from benchmarks.retrieval_quality import DATA, Remembering, baselines, lines
from openapi_plugins import OpenAPIPlugin

TMDB = "TMDB"
LARGE_APIS = {
    "large APIs used in tuning": ["gitea.io.yaml", "slack.json", "discord.json"],
    "large APIs held out": ["twilio-api-2010.json", "openai.yaml"],
    "APIs labelled after tuning": ["callfire.com.yaml", "squareup.com.yaml", "zoom.us.yaml", "resend.yaml"],
}
LATER_REQUESTS = Path(__file__).with_name("tool_requests.jsonl")
PLAIN, OURS = "ours without an embedder", "ours"
Tasks = list[tuple[str, list[list[str]]]]  # A request and its needs, each with the routes of which one will do.


async def recalls(document: Path, tasks: Tasks, embedder: Embedder | None) -> dict[str, list[float]]:
    """By method, the share of each request's needs that the first ten tools meet."""
    plugin = OpenAPIPlugin(document, name="api")
    operations = [tool.operation for tool in plugin.tools]
    texts = [Document(each.route, f"{each.route} {each.summary} {each.description}") for each in operations]
    rankings = await baselines(texts, [(request, set()) for request, _ in tasks], embedder)
    searches = {PLAIN: ToolSearch(plugin)} | ({OURS: ToolSearch(plugin, embedder)} if embedder else {})
    for method, search in searches.items():
        rankings[method] = [[tool.operation.route for tool in await search.find(request)] for request, _ in tasks]
    return {
        method: [
            fmean(any(route in found[:10] for route in need) for need in needs)
            for found, (_, needs) in zip(ranking, tasks, strict=True)
        ]
        for method, ranking in rankings.items()
    }


def tasks_of(name: str) -> tuple[Path, Tasks]:
    if name == TMDB:
        tasks = [(task["query"], [[route] for route in set(task["solution"])]) for task in lines("tmdb-tasks.jsonl")]
        return DATA / "tmdb-openapi.json", tasks
    labelled = [*lines("large-apis.jsonl"), *map(json.loads, LATER_REQUESTS.read_text().splitlines())]
    tasks = [(task["query"], task["needs"]) for task in labelled if task["document"] == name]
    return DATA.parent / "openapi-corpus" / name, tasks


async def main(embedder: Embedder | None) -> list[str]:
    """Returns the targets that were missed."""
    missed = []
    for title, names in ({TMDB: [TMDB]} | (LARGE_APIS if embedder else {})).items():
        shares = defaultdict(list)
        for name in names:
            for method, found in (await recalls(*tasks_of(name), embedder)).items():
                shares[method] += found
        scores = {method: fmean(found) for method, found in shares.items()}
        print(f"{title}, recall@10:", ", ".join(f"{method} {score:.3f}" for method, score in scores.items()))
        targets = {PLAIN: 0.80, OURS: 0.86} if title == TMDB else {PLAIN: 0.70, OURS: 0.77}
        missed += [f"{title} ({method})" for method, score in scores.items() if score < targets.get(method, 0)]
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    missed = asyncio.run(main(None if parser.parse_args().smallest else Remembering(LocalEmbedder())))
    sys.exit(f"Below the target: {', '.join(missed)}" if missed else 0)
