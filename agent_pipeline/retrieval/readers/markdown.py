"""Writes Markdown for text whose layout has a meaning: tables, and raised or lowered text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, zip_longest

Row = Sequence[str]
_LOWERED_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MOST_TITLE_ROWS = 10


def raised(text: str) -> str:
    """Without the mark, ten to the power of three would read as 103, and a footnote's number join a figure."""
    if not (mark := text.strip()) or (mark.isalpha() and len(mark) > 1):  # As in 1st.
        return text
    return text.replace(mark, f"^{mark}" if mark.isalnum() or len(mark) == 1 else f"^({mark})")


def lowered(text: str) -> str:
    return text.translate(_LOWERED_DIGITS)


def table(grid: Iterable[Row]) -> str:
    """The text of a merged cell must stand in each of its places. Titles above the header become paragraphs."""
    rows = [[" ".join(cell.split()) for cell in row] for row in grid]
    return "\n\n".join(block for stacked in _stacked_tables(rows) for block in _blocks(stacked))


def _stacked_tables(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """A sheet may hold one table under another: after a gap, a row of words between rows with figures."""
    current: list[Row] = []
    follows_gap = False
    for place, row in enumerate(rows):
        if any(row):
            if follows_gap and current and _has_figures(current[-1]) and _is_header(row, rows[place + 1 : place + 4]):
                yield current
                current = []
            current.append(row)
        follows_gap = not any(row)
    if current:
        yield current


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row is a header, or a title above one. The title of a group of rows does not count."""
    for candidate, following in zip([row, *below], below, strict=False):
        if len(set(candidate) - {""}) > 1:
            return (
                not _has_figures(candidate)
                and _has_figures(following)
                and all(name or not value for name, value in zip(candidate[1:], following[1:], strict=False))
            )
    return False


def _has_figures(row: Row) -> bool:
    return any(re.match(r"\W{0,3}\d", cell) for cell in row)


def _blocks(rows: Sequence[Row]) -> Iterator[str]:
    rows = _without_empty_columns(rows)
    start = next((place for place, row in enumerate(rows[:_MOST_TITLE_ROWS]) if not _is_title(row)), 0)
    yield from (" ".join(dict.fromkeys(filter(None, row))) for row in rows[:start])
    header, *body = _without_empty_columns(rows[start:])
    if body and _continues_header(header, body[0], body[1:2]):
        spanning: Iterator[str] = accumulate(header, lambda left, name: name or left)
        header = [" ".join(dict.fromkeys(filter(None, pair))) for pair in zip(spanning, body.pop(0), strict=True)]
    lines = [header, ["---"] * len(header), *body]
    yield "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in lines)


def _without_empty_columns(rows: Sequence[Row]) -> list[Row]:
    """Short rows are filled up too."""
    return list(zip(*filter(any, zip_longest(*rows, fillvalue="")), strict=True))


def _is_title(row: Row) -> bool:
    """One text from the left edge on, or a pair such as "Exported:" and a date above a wide table."""
    is_pair = len(row) > 3 and not any(row[2:])
    return bool(row[0]) and len(row) > 1 and (is_pair or set(row) <= {row[0], ""})


def _continues_header(header: Row, row: Row, below: Sequence[Row]) -> bool:
    """As where "Days" spans "Junior" and "Senior". A CSV file shows such a span as a gap."""
    spans = [right for left, right in pairwise(header) if left and right in (left, "")]
    if any(spans) and (header[0] == row[0] or not (header[0] and row[0])):
        return True
    return bool(spans) and all(row[1:]) and not _has_figures(row) and any(map(_has_figures, below))
