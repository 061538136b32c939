"""Answers from a folder of documents: python rag.py ~/handbook "How much leave do I get?"."""

import asyncio
import sys

from agent_pipeline import Agent, RagProvider, SQLiteIndex


async def main(folder: str, question: str) -> None:
    rag = RagProvider(SQLiteIndex("documents.db"))  # Add embedder=LocalEmbedder() to search by meaning too.
    report = await rag.add_folder(folder)
    print(f"{len(report.indexed)} indexed, {len(report.unchanged)} unchanged")

    response = await Agent("openai:gpt-6.2-sol", context_providers=[rag]).run(question)
    print(response.text)
    for hit in response.sources:
        print("Source:", hit.metadata["source"])


if len(sys.argv) != 3:
    sys.exit(__doc__)
asyncio.run(main(*sys.argv[1:]))
