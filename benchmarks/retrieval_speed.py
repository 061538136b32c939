"""The CPU time of a search over 100,000 passages, beside a bare FTS5 query plus one NumPy product, and of indexing.

The words follow Zipf's law and the vectors are random, so no model's time is counted.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, which would count as CPU time.

import argparse
import asyncio
import sqlite3
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from agent_pipeline import Document, Index, SQLiteIndex

DIMENSIONS, VOCABULARY, PASSAGE_WORDS, QUERIES, PARTS, SHELVES = 384, 50_000, 60, 40, 4, 2
random = np.random.default_rng(0)


class Lookup:
    """A passage has the vector of its row, and a query that of the passage which it was drawn from."""

    name = "lookup"

    def __init__(self, texts: Sequence[str]) -> None:
        self.rows = {text: row for row, text in enumerate(texts)}
        self.vectors = random.standard_normal((len(texts), DIMENSIONS), np.float32)

    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self.vectors[[self.rows[text] for text in texts]]


async def compare(
    index: Index, bare: sqlite3.Connection, embedder: Lookup, queries: dict[str, int], filtered: bool
) -> str:
    embedder.rows |= queries
    ours, theirs = [], []
    for query, row in queries.items():
        start = time.process_time()
        hits = await index.search(query, where={"shelf": row % SHELVES} if filtered else None)
        middle = time.process_time()
        bare.execute("SELECT rowid FROM plain(?) ORDER BY rank LIMIT 10", [" OR ".join(query.split())]).fetchall()
        embedder.vectors @ embedder.vectors[row]
        ours.append(middle - start)
        theirs.append(time.process_time() - middle)
        if hits[0].document_id != str(row):
            sys.exit(f"The query {query!r} did not find passage {row} first.")
    return (
        f"{median(ours) * 1000:.1f} ms, bare {median(theirs) * 1000:.1f} ms, ratio {median(ours) / median(theirs):.2f}"
    )


async def main(count: int, folder: Path) -> None:
    frequencies = 1 / np.arange(1, VOCABULARY + 1)
    ranks = random.choice(VOCABULARY, (count, PASSAGE_WORDS), p=frequencies / frequencies.sum())
    texts = [" ".join(f"w{rank}" for rank in passage) for passage in ranks.tolist()]
    embedder = Lookup(texts)
    bare = sqlite3.connect(folder / "bare.db")
    with bare:
        bare.execute("CREATE VIRTUAL TABLE plain USING fts5 (text, tokenize = 'porter unicode61')")
        bare.executemany("INSERT INTO plain VALUES (?)", zip(texts))

    async with SQLiteIndex(folder / "index.db", embedder) as index:
        for part in np.split(np.arange(count), PARTS):
            start = time.process_time()
            for batch in np.array_split(part, 25):
                await index.add([Document(str(row), texts[row], {"shelf": int(row) % SHELVES}) for row in batch])
            print(f"Indexing passages {part[0]:,} to {part[-1]:,}: {time.process_time() - start:.2f} s")
        start = time.process_time()
        await index.search(texts[0])
        print(f"The first search, which loads the vectors: {time.process_time() - start:.2f} s")
        for kind, chosen in {"rare": slice(-3, None), "mixed": slice(10, None, 10)}.items():
            rows = random.choice(count, QUERIES).tolist()
            queries = {" ".join(f"w{rank}" for rank in sorted(ranks[row])[chosen]): row for row in rows}
            print(f"A search for {kind} words: {await compare(index, bare, embedder, queries, filtered=False)}")
            print(f"The same in half of the passages: {await compare(index, bare, embedder, queries, filtered=True)}")
    bare.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(4000 if parser.parse_args().smallest else 100_000, Path(scratch)))
