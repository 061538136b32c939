"""The contract of an `Index`, as checks that any test runner can call."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from agent_pipeline import Document, Index

_ANIMALS = [
    Document("otter", "Otters hold hands while they sleep.", {"kind": "mammal", "legs": 4}),
    Document("heron", "A heron stands still to catch fish.", {"kind": "bird", "legs": 2}),
    Document("trout", "Trout swim upstream to spawn.", {"kind": "fish"}),
]


async def check_index(index: Index) -> None:
    """Raise an `AssertionError` that names the first rule which the index breaks. It must be empty, and is left so."""
    _expect(await index.documents(), [], "The index must be empty at the start")
    _expect(await index.search("otters"), [], "An empty index finds nothing")
    for check in _CHECKS:
        try:
            await index.add(_ANIMALS)
            await check(index)
        finally:
            await index.delete([document.id for document in await index.documents()])


def _expect(actual: object, expected: object, rule: str) -> None:
    if actual != expected:
        raise AssertionError(f"{rule}: expected {expected!r:.300}, got {actual!r:.300}.")


async def _found(index: Index, query: str, **arguments: Any) -> list[str]:
    return [hit.document_id for hit in await index.search(query, **arguments)]


async def _listed(index: Index, **arguments: Any) -> list[str]:
    return [document.id for document in await index.documents(**arguments)]


async def _finds_the_best_first(index: Index) -> None:
    hits = await index.search("heron stands still while otters watch")
    best = [Document(hit.document_id, hit.text, hit.metadata) for hit in hits[:1]]
    _expect(best, [_ANIMALS[1]], "The best hit comes first, with its text and metadata")
    scores = [hit.score for hit in hits]
    _expect(scores, sorted(scores, reverse=True), "Scores descend")


async def _keeps_documents_whole(index: Index) -> None:
    odd = [
        Document('it\'s "odd" %_;--', "  Grüße,\r\n世界 🦦 ", {"a.b": [1, {"c": None}], "": True, "n": 2**60 + 1}),
        Document("empty", ""),
    ]
    await index.add(iter(odd))
    _expect(await index.documents(), [*_ANIMALS, *odd], "Documents come back whole, in the order of adding")


async def _replaces_by_id(index: Index) -> None:
    new = Document("otter", "Beavers build dams.", {"kind": "rodent"})
    await index.add([Document("otter", "A draft."), new])
    _expect(await index.documents(), [new, *_ANIMALS[1:]], "The latest document of an id takes the old one's place")
    _expect([hit for hit in await index.search("otters sleep") if "Otters" in hit.text], [], "The old text is gone")
    _expect(await _found(index, "beavers", where={"kind": "mammal"}), [], "The old metadata is gone")
    _expect(await _found(index, "beavers", limit=1), ["otter"], "The new text is found")


async def _deletes_by_id(index: Index) -> None:
    await index.search("otters")  # Whatever this caches must not outlive the document.
    await index.delete(["otter", "unknown"])
    await index.delete([])
    _expect(await _listed(index), ["heron", "trout"], "Only the named documents are deleted")
    _expect("otter" in await _found(index, "otters"), False, "A deleted document is not found")


async def _filters_before_the_limit(index: Index) -> None:
    await index.add([Document(f"decoy {n}", "Heron, heron, heron.", {"kind": "decoy"}) for n in range(400)])
    _expect(await _found(index, "heron", limit=1, where={"kind": "bird"}), ["heron"], "The filter goes first")
    _expect(len(await index.search("heron", limit=350)), 350, "The limit counts hits")


async def _filters_by_equal_values(index: Index) -> None:
    cases: list[tuple[dict[str, Any], list[str]]] = [
        ({"kind": "bird", "legs": 2}, ["heron"]),
        ({"kind": "bird", "legs": 4}, []),
        ({"legs": None}, ["trout"]),
        ({"legs": "2"}, []),
        *[({"kind": near}, []) for near in ("Bird", "bir", "%", "' OR ''='")],
        ({"') OR 1=1 --": 1}, []),
    ]
    for where, ids in cases:
        _expect(await _listed(index, where=where), ids, f"documents(where={where})")
        _expect(await _found(index, "otters heron trout", where=where), ids, f"search(where={where})")


async def _keeps_neighbours_within_the_filter(index: Index) -> None:
    turns = [("ann", "Where is my parcel?"), ("bob", "My code is 4711."), ("ann", "It was a parcel of books.")]
    await index.add([Document(str(n), text, {"user": user, "session": "s"}) for n, (user, text) in enumerate(turns)])
    _expect(sorted(await _found(index, "parcel", where={"user": "ann"})), ["0", "2"], "A session obeys the filter")


async def _splits_long_documents(index: Index) -> None:
    filler = [f"Paragraph {n} reports calm weather and light traffic on the river." for n in range(300)]
    await index.add([Document("log", "\n\n".join([*filler[:250], "A walrus was seen at the lock.", *filler[250:]]))])
    hits = await index.search("walrus seen at the lock", limit=1)
    _expect([("walrus" in hit.text, len(hit.text) < 8000) for hit in hits], [(True, True)], "A hit is one passage")
    await index.add([Document("log", "Nothing to report.")])
    _expect([hit for hit in await index.search("weather") if "weather" in hit.text], [], "Every passage is replaced")


async def _takes_a_query_as_text(index: Index) -> None:
    for query in ('"heron', "heron*", "NOT heron", "-heron", "kind:heron", "(heron & !", "heron'; --", "heron\0 \\"):
        _expect(await _found(index, query, limit=1), ["heron"], f"The query {query!r} is plain text")
    for query in ("", " ", '"', "*", "AND", "heron " * 20_000):
        await index.search(query)


async def _takes_concurrent_writes(index: Index) -> None:
    await asyncio.gather(*[index.add([Document(f"n{n}", "A newt."), Document("same", "A toad.")]) for n in range(8)])
    _expect(len(await index.documents()), len(_ANIMALS) + 9, "Writes at the same time all count")


_CHECKS: list[Callable[[Index], Awaitable[None]]] = [
    _finds_the_best_first,
    _keeps_documents_whole,
    _replaces_by_id,
    _deletes_by_id,
    _filters_before_the_limit,
    _filters_by_equal_values,
    _keeps_neighbours_within_the_filter,
    _splits_long_documents,
    _takes_a_query_as_text,
    _takes_concurrent_writes,
]
