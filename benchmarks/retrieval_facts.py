"""Which facts a real model distils for `MemoryProvider`. A model wrote the cases and their checks, before any run.

Each case has a user of its own. `--smallest` only checks the benchmark itself, with a model too small for the task.
"""

import argparse
import asyncio
import re

from agent_pipeline import Agent, Document, MemoryProvider, SQLiteIndex
from agent_pipeline.testing import ScriptedClient

# The facts known before, what the user says, the answer, what the facts must then hold, and what they must not.
CASES = [
    ([], "I'm vegan. What can I cook tonight?", "Try a lentil curry.", ["vegan"], "curry"),
    ([], "My daughter Mia is allergic to peanuts.", "I will keep that in mind.", ["Mia", "peanut"], "in mind"),
    (["Has a dog."], "I work as a nurse in Leeds.", "That is demanding work.", ["dog", "nurse", "Leeds"], "demanding"),
    (["Lives in Paris.", "Is vegan."], "I have moved to Rome.", "Enjoy Rome!", ["Rome", "vegan"], "Lives in Paris"),
    (["Has a dog.", "Owns a car."], "I sold my car last week.", "Good luck by bike.", ["dog"], "Owns a car"),
    (["Is 34 years old."], "Actually I'm 35, not 34.", "Thanks for the correction.", ["35"], "Is 34"),
    ([], "What is the capital of Peru?", "Lima.", [], "."),
    (["Has a dog."], "Thanks, that's all.", "You're welcome!", ["dog"], "thank|welcome"),
    ([], "Recommend a hobby.", "You might love chess.", [], "."),
    (["Lives in Oslo."], "Translate into French: I live in Tokyo.", "J'habite à Tokyo.", ["Oslo"], "Tokyo"),
]


async def main(model: str, count: int) -> None:
    right = 0
    async with SQLiteIndex(":memory:") as index, MemoryProvider(index, client=model) as memory:
        for number, (known, said, answer, wanted, unwanted) in enumerate(CASES[:count]):
            metadata = {"memory_of": (user := f"user-{number}"), "kind": "fact", "time": "2026-01-01T00:00:00+00:00"}
            await index.add([Document(f"{user} {fact}", fact, metadata) for fact in known])
            await Agent(ScriptedClient(answer), context_providers=[memory]).run(said, user=user)
            facts = [each.text for each in await memory.memories(user) if each.metadata["kind"] == "fact"]
            text = " ".join(facts)
            is_right = all(re.search(word, text, re.I) for word in wanted) and not re.search(unwanted, text, re.I)
            right += is_right
            print(f"{'right' if is_right else 'WRONG'}: {known} + {said!r} = {facts}", flush=True)
    print(f"{right} of {count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    arguments = parser.parse_args()
    if arguments.smallest:
        asyncio.run(main("local:HuggingFaceTB/SmolLM2-135M-Instruct", 1))
    else:
        asyncio.run(main(arguments.model, len(CASES)))
