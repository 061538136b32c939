"""How well searches rank, beside plain BM25, plain MiniLM and their reciprocal rank fusion.

The Cranfield set is read from ../shared/retrieval. `--smallest` needs neither it nor a model.
"""

import argparse
import asyncio
import json
import math
import re
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from agent_pipeline import Document, Embedder, Index, SQLiteIndex
from agent_providers.local import LocalEmbedder
from benchmarks import conversations

DATA = Path(__file__).resolve().parents[2] / "shared/retrieval"
Questions = Sequence[tuple[str, set[str]]]
Rankings = dict[str, list[list[str]]]  # By method, the ids that each question found.


class Remembering:
    """Embeds each text once, for all methods."""

    def __init__(self, inner: Embedder) -> None:
        self.name, self._inner = inner.name, inner
        self._known: dict[str, Sequence[float]] = {}

    async def embed(self, texts: Sequence[str]) -> list[Sequence[float]]:
        new = [text for text in texts if text not in self._known]
        self._known.update(zip(new, await self._inner.embed(new), strict=True))
        return [self._known[text] for text in texts]


def ndcg(found: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    return sum(gain for gain, id in zip(gains, found, strict=False) if id in relevant) / sum(gains[: len(relevant)])


def recall(found: list[str], relevant: set[str]) -> float:
    return len(relevant.intersection(found[:10])) / len(relevant)


async def baselines(documents: Sequence[Document], questions: Questions, embedder: Embedder | None) -> Rankings:
    table = sqlite3.connect(":memory:")
    table.execute("CREATE VIRTUAL TABLE plain USING fts5 (id UNINDEXED, text, tokenize = 'porter unicode61')")
    table.executemany("INSERT INTO plain VALUES (?, ?)", [(document.id, document.text) for document in documents])
    queries = [" OR ".join(f'"{word}"' for word in set(re.findall(r"\w+", text.lower()))) for text, _ in questions]
    bm25 = [[id for (id,) in table.execute("SELECT id FROM plain(?) ORDER BY rank LIMIT 100", [q])] for q in queries]
    table.close()
    if embedder is None:
        return {"BM25": bm25}
    vectors = np.array(await embedder.embed([document.text for document in documents]))
    similarities = np.array(await embedder.embed([text for text, _ in questions])) @ vectors.T
    dense = [[documents[place].id for place in np.argsort(-row)[:100]] for row in similarities]
    return {"BM25": bm25, "MiniLM": dense, "hybrid": list(map(fused, bm25, dense))}


def fused(*rankings: list[str]) -> list[str]:
    scores: Counter[str] = Counter()
    for ranking in rankings:
        scores.update({id: 1 / (60 + rank) for rank, id in enumerate(ranking, 1)})
    return [id for id, _ in scores.most_common()]


async def search(index: Index, documents: Sequence[Document], questions: Questions) -> list[list[str]]:
    """A document ranks where its best passage does."""
    async with index:
        await index.add(documents)
        hits = [await index.search(text, limit=30) for text, _ in questions]
    return [list(dict.fromkeys(hit.document_id for hit in found)) for found in hits]


async def rank_documents(documents: Sequence[Document], questions: Questions, embedder: Embedder | None) -> Rankings:
    rankings = await baselines(documents, questions, embedder)
    rankings["ours without an embedder"] = await search(SQLiteIndex(":memory:"), documents, questions)
    if embedder:
        rankings["ours"] = await search(SQLiteIndex(":memory:", embedder), documents, questions)
    return rankings


def report(
    title: str, measure: Callable[[list[str], set[str]], float], rankings: Rankings, questions: Questions
) -> dict[str, float]:
    answers = [relevant for _, relevant in questions]
    scores = {method: fmean(map(measure, found, answers)) for method, found in rankings.items()}
    print(f"{title}:", ", ".join(f"{method} {score:.3f}" for method, score in scores.items()), flush=True)
    return scores


def lines(name: str) -> list[dict]:
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


async def main(embedder: Embedder | None) -> list[str]:
    """Returns the sets whose target was missed."""
    is_met = {}
    for name in conversations.NAMES:
        turns, questions = conversations.load(name)
        scores = report(f"{name}, recall@10", recall, await rank_documents(turns, questions, embedder), questions)
        ours, plain = ("ours", "hybrid") if embedder else ("ours without an embedder", "BM25")
        is_met[name] = scores[plain] <= 0.6 and scores[ours] >= scores[plain] + 0.1
    if embedder:
        abstracts = [Document(**line) for line in lines("cranfield-documents.jsonl")]
        questions = [(query["query"], set(query["relevant"])) for query in lines("cranfield-queries.jsonl")]
        scores = report("Cranfield, nDCG@10", ndcg, await rank_documents(abstracts, questions, embedder), questions)
        is_met["Cranfield"] = scores["ours"] >= 0.45
        untitled = [Document(abstract.id, abstract.text) for abstract in abstracts]
        rankings = {"ours": await search(SQLiteIndex(":memory:", embedder), untitled, questions)}
        report("Cranfield without the titles in the metadata", ndcg, rankings, questions)
    return [name for name, met in is_met.items() if not met]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    missed = asyncio.run(main(None if parser.parse_args().smallest else Remembering(LocalEmbedder())))
    sys.exit(f"Below the target: {', '.join(missed)}" if missed else 0)
