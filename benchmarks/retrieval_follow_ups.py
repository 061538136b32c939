"""Whether the last question of a conversation finds its passage, beside two simpler ways to search for it.

A model wrote the handbook and the questions, and labelled them, before any tuning. The odd lines of the questions were
then used for tuning, and the even lines are reported. `--smallest` needs no model.
"""

import argparse
import asyncio
import sys
from pathlib import Path

from agent_pipeline import Agent, Document, Embedder, Index, RagProvider, SQLiteIndex
from agent_pipeline.testing import ScriptedClient
from agent_providers.local import LocalEmbedder


def lines(name: str) -> list[list[str]]:
    text = (Path(__file__).parent / "handbook" / name).read_text(encoding="utf-8")
    return [line.split(" | ") for line in text.splitlines()]


async def found(index: Index, said: list[str]) -> dict[str, list[str]]:
    """By method, the five passages that the model would get."""
    agent = Agent(ScriptedClient("I see.", repeat=True), context_providers=[RagProvider(index)])
    responses = [await agent.run(text, session="s") for text in said]
    hits = {
        "last question": await index.search(said[-1], limit=5),
        "all questions": await index.search(" ".join(said), limit=5),
        "ours": responses[-1].sources,
    }
    return {method: [hit.document_id for hit in each] for method, each in hits.items()}


async def measure(embedder: Embedder | None, questions: list[list[str]]) -> bool:
    """Returns whether ours puts more follow-ups first than the last question alone, and loses no new subject."""
    first, among = {}, {}
    async with SQLiteIndex(":memory:", embedder) as index:
        await index.add([Document(id, text) for id, text in lines("passages.txt")])
        for kind in ("follow-up", "new subject"):
            results = [(answer, await found(index, said)) for each, answer, *said in questions if each == kind]
            for method in results[0][1]:
                first[kind, method] = sum(ids[method][:1] == [answer] for answer, ids in results)
                among[kind, method] = sum(answer in ids[method] for answer, ids in results)
                counts = f"{first[kind, method]} first and {among[kind, method]} among five, of {len(results)}"
                print(f"{'MiniLM' if embedder else 'No embedder'}, {kind}, {method}: {counts}")
    return (
        first["follow-up", "ours"] > first["follow-up", "last question"]
        and among["new subject", "ours"] >= among["new subject", "last question"]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--tuning", action="store_true", help="Use the odd lines.")
    arguments = parser.parse_args()
    half = lines("questions.txt")[0 if arguments.tuning else 1 :: 2]
    met = [
        asyncio.run(measure(embedder, half)) for embedder in [None, *([] if arguments.smallest else [LocalEmbedder()])]
    ]
    sys.exit(0 if all(met) else "Below the target")
