"""Word, Excel, PowerPoint and their kin, which anydoc parses.

Its own Markdown leaves a merged cell empty in all but its first place, so the text is written from its document model.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import anydoc

from . import markdown, web_page
from .office_archive import LOWERED, RAISED, SLIDE_BREAK, OfficeArchive
from .reading import Reading, Section
from .text import is_web_page

_SHEETS = ("xlsx", "ods")  # anydoc's "xlsx" takes in every Excel format.


def read(data: bytes, suffix: str, max_bytes: int) -> Reading:
    format = anydoc.format_from_bytes(data) or anydoc.format_from_extension(suffix)
    if is_web_page(data):
        if suffix in (".doc", ".xls"):  # What many programs export under these names is HTML.
            return web_page.read(data, suffix, max_bytes)
        raise ValueError(f"It is a web page, not a {suffix} file. Perhaps its download needed a login.")
    archive = OfficeArchive(data, max_bytes) if data.startswith(b"PK\3\4") else None
    if archive:
        data = archive.marked()
    elif format == "rtf":
        data = re.sub(rb"(\\super(?:\s*\\[a-z]+-?\d*)*\s+)(?=-?\d)", rb"\1^", data)
    document = _parsed(data, format)
    blocks, warnings = document.blocks, archive.warnings if archive else []
    if format in _SHEETS:
        return Reading(_sheets(blocks, archive.sheet_names if archive else []), warnings)
    notes = "".join(f"\n\n[^{note.id}]: {_text(note.blocks)}" for note in document.notes)
    if format in ("pptx", "odp"):
        slides = re.split(f".*{SLIDE_BREAK}.*", _text(blocks))
        return Reading([Section(text.strip(), {"slide": number}) for number, text in enumerate(slides, 1)], warnings)
    return Reading([Section(_text(blocks) + notes)], warnings)


def _parsed(data: bytes, format: anydoc.Format | None) -> anydoc.Document:
    try:
        return anydoc.to_document(data, format)
    except anydoc.EncryptedError:
        raise ValueError("It needs a password. Save a copy without one.") from None
    except anydoc.ResourceLimitError as error:
        raise ValueError(f"It is too large for the converter. Split the file. ({error})") from None
    except anydoc.UnsupportedError as error:
        raise ValueError(f"It is not what its name says, or of a version that is not read. ({error})") from None


def _sheets(blocks: list[anydoc.Block], names: list[str]) -> list[Section]:
    """A heading opens each sheet, unless there is only one."""
    starts = [place for place, block in enumerate(blocks) if block.kind == "heading"]
    if not starts:
        return [Section(_text(blocks), {"sheet": names[0]} if len(names) == 1 else {})]
    return [
        Section(_text(blocks[start + 1 : end]), {"sheet": _line(blocks[start].content)})
        for start, end in pairwise([*starts, len(blocks)])
    ]


def _text(blocks: Iterable[anydoc.Block] | None) -> str:
    return "\n\n".join(text for block in blocks or () if (text := _block(block)).strip())


def _block(block: anydoc.Block) -> str:
    if table := block.table:
        grid = _filled_grid(table)
        return markdown.table(grid) if table.kind == "data" else "\n\n".join(" ".join(row) for row in grid)
    if listing := block.list:
        return "\n".join(_items(listing))
    if block.kind == "block_quote":
        return re.sub("(?m)^", "> ", _text(block.blocks))
    line = block.text or _line(block.content)
    return f"{'#' * block.level} {line}" if block.level and line.strip() else line


def _filled_grid(table: anydoc.Table) -> list[list[str]]:
    rows: list[list[str]] = []
    for slots in table.grid:
        rows.append([])
        for slot in slots:
            cell = slot.cell
            rows[-1].append(_text(cell.blocks) if cell else rows[slot.origin_row or 0][slot.origin_col or 0])
    return rows


def _items(listing: anydoc.List) -> Iterator[str]:
    for number, item in enumerate(listing.items, listing.start):
        marker = item.marker_label or _marker(listing.marker, number)
        yield f"{marker} {_text(item.blocks)}".replace("\n", "\n  ")


def _marker(kind: str, number: int) -> str:
    """A contract refers to its clause (b) by that letter."""
    if kind == "bullet":
        return "-"
    label = str(number)
    if kind.endswith("alpha") and 0 < number <= 26:
        label = chr(ord("a") + number - 1)
    elif kind.endswith("roman") and 0 < number < 40:
        label = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
    return f"{label.upper() if kind.startswith('upper') else label}."


def _line(inlines: Iterable[anydoc.Inline] | None) -> str:
    line = "".join(map(_inline, inlines or ())).replace("~~~~", "")
    if line.isascii():
        return line
    for mark, rewrite in ((RAISED, markdown.raised), (LOWERED, markdown.lowered)):
        # Two marks in a row are where an editor has cut one stretch of text in two.
        parts = line.replace(mark * 2, "").split(mark)
        line = "".join(rewrite(part) if place % 2 else part for place, part in enumerate(parts))
    return line


def _inline(inline: anydoc.Inline) -> str:
    match inline.kind:
        case "link":
            return "".join(map(_inline, inline.content or ()))
        case "image":
            return f" [{inline.alt}] " if inline.alt else ""
        case "note_ref":
            return f"[^{inline.note_id}]"
        case "line_break":
            return "\n"
        case "checkbox":
            return "[x] " if inline.checked else "[ ] "
    text = inline.text or ""
    return f"~~{text}~~" if inline.style and inline.style.strike and text.strip() else text
