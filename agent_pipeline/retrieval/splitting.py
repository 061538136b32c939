"""Cuts a text into passages. One that is cut from a Markdown table begins with the table's header."""

import re
from collections.abc import Iterator, Sequence
from typing import cast

PASSAGE_CHARS = 1600
_OVERLAP_CHARS = 200
_LONGEST_CAPTION = 200
_RULE_CELL = re.compile(r"\s*:?-+:?\s*")


def split(text: str) -> list[str]:
    if len(text) <= PASSAGE_CHARS or "|" not in text:
        return _split_prose(text)
    passages: list[str] = []
    for pieces in _pieces(text.split("\n")):
        # A short table and the sentences around it stay together.
        if passages and pieces and len(passages[-1]) + len(pieces[0]) + 2 <= PASSAGE_CHARS:
            passages[-1] += f"\n\n{pieces.pop(0)}"
        passages += pieces
    return passages


def _pieces(lines: Sequence[str]) -> Iterator[list[str]]:
    """The passages of each table, and of each stretch of text between them."""
    done = 0
    for rule in range(1, len(lines)):
        if rule <= done or "|" not in lines[rule] or not all(map(_RULE_CELL.fullmatch, _cells(lines[rule]))):
            continue
        end = next((place for place in range(rule + 1, len(lines)) if "|" not in lines[place]), len(lines))
        before = "\n".join(lines[done : rule - 1]).strip()
        prose, _, caption = before.rpartition("\n")
        if len(caption) > _LONGEST_CAPTION:
            prose, caption = before, ""
        yield _split_prose(prose.strip())
        yield list(_split_table(caption, lines[rule - 1], lines[rule], lines[rule + 1 : end]))
        done = end
    yield _split_prose("\n".join(lines[done:]).strip())


def _split_table(caption: str, header: str, rule: str, rows: Sequence[str]) -> Iterator[str]:
    header, rule = _unpadded(header), re.sub("-{4,}", "---", _unpadded(rule))
    head = passage = f"{caption}\n\n{header}\n{rule}".lstrip()
    names, is_header_shown = _cells(header), False
    for row in map(_unpadded, rows):
        if passage != head and len(passage) + len(row) >= PASSAGE_CHARS:
            yield passage
            passage, is_header_shown = head, True
        if len(head) + len(row) < PASSAGE_CHARS:
            passage += f"\n{row}"
        else:
            yield from _split_row(names, _cells(row))
    if passage != head or not is_header_shown:
        yield from _split_prose(passage)


def _split_row(names: Sequence[str], cells: Sequence[str]) -> list[str]:
    """A row that does not fit under its header names each value's column, and its first cell in every passage."""
    labels = [f"{name.strip()[:_LONGEST_CAPTION]}: " for name in names[: len(cells)]] + [""] * (len(cells) - len(names))
    first, *others = [label + cell.strip() for label, cell in zip(labels, cells, strict=True) if cell.strip()] or [""]
    if len(first) > _LONGEST_CAPTION or not others:
        return _split_prose("\n".join([first, *others]))
    return [f"{first}\n{part}" for part in _split_prose("\n".join(others), PASSAGE_CHARS - len(first) - 1)]


def _cells(row: str) -> list[str]:
    return re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"))


def _unpadded(row: str) -> str:
    return " ".join(row.split())


def _split_prose(text: str, size: int = PASSAGE_CHARS) -> list[str]:
    if len(text) <= size:
        return [text] if text.strip() else []
    from semchunk.semchunk import chunk

    try:
        return cast(list[str], chunk(text, size, len, memoize=False, overlap=_OVERLAP_CHARS))
    except RecursionError:  # semchunk goes one level deeper for each different run of white space.
        return _split_prose(" ".join(text.split()), size)
