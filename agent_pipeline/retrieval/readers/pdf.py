"""A PDF, page by page.

pypdf reads the text. anydoc finds tables and puts a form's values beside their labels, so it reads the pages that have
either. It is given each page alone, since it reports no page numbers and refuses a whole file for one scanned page.
"""

import io
import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import anydoc
from pypdf import PageObject, PdfReader, PdfWriter
from pypdf.errors import FileNotDecryptedError, LimitReachedError, PyPdfError
from pypdf.generic import DictionaryObject, NameObject, TextStringObject

from ..words import words
from . import markdown
from .reading import Reading, Section, check_size
from .text import is_web_page

_BROKEN_WORD = re.compile(r"\b([^\W\d_]{1,40})[-\u00ad\u2010] ?\n ?([^\W\d_]+)")
_SMALL_FIGURE = re.compile(r"[-+\u2212]?\d{1,3}(,\d{1,3})*\s*")
_TABLE = re.compile(r"(?m)^(\|.*\|)\n(\|[-|]+\|)((?:\n\|.*\|)*)")


def read(data: bytes, suffix: str, max_bytes: int) -> Reading:
    if is_web_page(data):
        raise ValueError("It is a web page, not a PDF. Perhaps its download needed a login.")
    try:
        pages = list(PdfReader(io.BytesIO(data)).pages)
        unpacked = 0
        for page in pages:
            unpacked += len(content.get_data()) if (content := page.get_contents()) is not None else 0
            check_size(unpacked, max_bytes, "Its unpacked content")
        plain_texts = [_plain_text(page) for page in pages]
    except FileNotDecryptedError:
        raise ValueError("It needs a password. Save a copy without one.") from None
    except LimitReachedError as error:
        raise ValueError(f"It unpacks to more than the reader's limit. {error}") from None
    vocabulary = set(re.findall(r"\w+(?:-\w+)?", _BROKEN_WORD.sub(" ", "\n".join(plain_texts)).casefold()))
    texts: list[str] = []
    for page, plain in zip(pages, plain_texts, strict=True):
        text = _with_whole_words(_page_text(page, plain), plain, vocabulary)
        texts.append(_with_table_header(text, texts[-1]) if texts else text)
    if not any(texts):
        raise ValueError("The PDF holds no text. If it is a scan, run it through OCR first.")
    return Reading([Section(text, {"page": number}) for number, text in enumerate(texts, 1)])


def _plain_text(page: PageObject) -> str:
    """With a mark before small figures that touch the text on their left, as a power or a footnote's number does."""
    pieces: list[tuple[str, float, float]] = []  # Each text, its size and its height on the page.

    def note(text: str, outer: list[float], inner: list[float], font: object, size: float) -> None:
        if text:
            scale = math.hypot(*inner[2:4]) * math.hypot(*outer[2:4])
            pieces.append((text, size * scale, inner[5] * outer[3] + outer[5]))

    text, done = page.extract_text(visitor_text=note), 0
    for (before, usual_size, baseline), (piece, size, height) in pairwise([("", 0.0, 0.0), *pieces]):
        if (start := text.find(piece, done)) < 0:
            continue
        figure = _SMALL_FIGURE.fullmatch(piece) if size < 0.85 * usual_size and not before[-1:].isspace() else None
        if figure:
            piece = (markdown.lowered if height < baseline - size / 20 else markdown.raised)(piece)
            text = text[:start] + piece + text[start + figure.end() :]
        done = start + len(piece)
    return text


def _page_text(page: PageObject, plain: str) -> str:
    fields = list(_filled_fields(page))
    text = _laid_out(page, fields, plain) if plain.strip() else ""
    # anydoc drops a line that looks like a page number, which may be the very figure that is asked for.
    kept = _letters(text)
    lost = [line for line in plain.splitlines() if not text or any(_letters(word) not in kept for word in line.split())]
    lost += [line for field in fields if _letters(line := f"{field['/T']}: {field['/V']}") not in kept]
    return "\n\n".join(filter(None, [text.strip(), "\n".join(lost).strip()]))


def _laid_out(page: PageObject, fields: list[DictionaryObject], plain: str) -> str:
    """anydoc's reading of the page, or nothing where that is no better than the plain one."""
    try:
        text = anydoc.to_markdown_bytes(_alone(page, fields), "pdf")
    except (anydoc.ConvertError, PyPdfError):  # It takes a page with little text for a scan.
        return ""
    # Beside a cell that spans two rows, it runs these rows into one.
    has_merged_rows = any(figures not in plain for figures in re.findall(r"\|([\d.,]+(?: [\d.,]+)+)(?=\|)", text))
    if has_merged_rows or not (fields or _TABLE.search(text)):
        return ""
    text = re.sub(r"<sup>(.*?)</sup>", lambda match: markdown.raised(match[1]), text)
    for base, power in set(re.findall(r"(\w{1,20})\^(\d+)", plain)):
        text = re.sub(rf"\b{base} {'?' * (base + power not in plain)}{power}\b", f"{base}^{power}", text)
    return re.sub(r"(?m)^#+ |</?u>", "", text)  # Headings are only guessed, from the size of the font.


def _letters(text: str) -> str:
    return "".join(words(text))


def _filled_fields(page: PageObject) -> Iterator[DictionaryObject]:
    """Each without its ties to the rest of the form, and under the label that a reader of the form is shown."""
    for annotation in page.annotations or ():
        widget = annotation.get_object()
        if not isinstance(widget, DictionaryObject) or widget.get("/Subtype") != "/Widget":
            continue
        value, name = widget.get_inherited("/V"), widget.get_inherited("/TU") or widget.get_inherited("/T", "")
        if isinstance(value, str | list) and value and value != "/Off" and widget.get("/AS") != "/Off":
            shown = value[1:] if isinstance(value, NameObject) else value
            entries = {
                "/Subtype": NameObject("/Widget"),
                "/FT": NameObject("/Tx"),
                "/Rect": widget["/Rect"],
                "/T": TextStringObject(name),
                "/V": TextStringObject(shown if isinstance(shown, str) else ", ".join(map(str, shown))),
            }
            yield DictionaryObject({NameObject(key): entry for key, entry in entries.items()})


def _alone(page: PageObject, fields: list[DictionaryObject]) -> bytes:
    """A PDF of this page. Pictures are left out, since all pages may share them and each would copy them all."""
    resources: Any = page.get_inherited("/Resources", {})
    objects = resources["/XObject"] if "/XObject" in resources else {}  # noqa: SIM401  `get` follows no reference.
    for name in [name for name in objects if objects[name].get("/Subtype") == "/Image"]:
        del objects[name]
    writer = PdfWriter()
    writer.add_page(page, excluded_keys=["/Annots", "/B", "/Thumb"])
    for field in fields:
        writer.add_annotation(0, field)
    if fields:
        writer.reattach_fields()
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _with_whole_words(text: str, plain: str, vocabulary: set[str]) -> str:
    """Joins what a line's end has broken. The hyphen stays where the rest of the file shows that it belongs."""
    for start, end in set(_BROKEN_WORD.findall(plain)):
        if end in ("and", "or", "und", "oder"):  # As in "pre- and post-tax".
            continue
        is_compound = f"{start}-{end}".casefold() in vocabulary or {start.casefold(), end.casefold()} <= vocabulary
        has_hyphen = f"{start}{end}".casefold() not in vocabulary and (is_compound or end[0].isupper())
        text = re.sub(rf"\b{start}[-\u00ad\u2010]\s+{end}\b", f"{start}{'-' * has_hyphen}{end}", text)
    return text


def _with_table_header(text: str, previous_page: str) -> str:
    """Where a table goes on from the page before, its first row is data, and would be taken for the header."""
    if not ((earlier := _TABLE.findall(previous_page)) and (table := _TABLE.search(text))):
        return text
    header, rule, rows = earlier[-1]
    if rule == table[2] and _figures(header) != _figures(table[1]) == _figures(rows.rpartition("\n")[2]):
        return f"{text[: table.start()]}{header}\n{rule}\n{table[1]}{text[table.end(2) :]}"
    return text


def _figures(row: str) -> list[bool]:
    return [bool(re.match(r"\W{0,3}\d", cell)) for cell in row.split("|")]
