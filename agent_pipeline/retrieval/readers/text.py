"""Files that are text already."""

import csv
import io
import json
import re
from collections import Counter
from contextlib import suppress

from . import markdown
from .reading import Reading, Section

# Editors wrap the letters of a picture in lines, and those are no text either.
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,200};base64,[A-Za-z0-9+/=%]+(?:\n[A-Za-z0-9+/=]{40,})*")
_DRAWING_URL = re.compile(r"(?<=\]\()data:image/[^)\n]+")


def decoded(data: bytes) -> str:
    """The text, with every kind of line end as `\\n`."""
    import chardet

    encoding = chardet.detect(
        data, max_bytes=len(data) + 1, prefer_superset=True, encoding_era=chardet.EncodingEra.MODERN_WEB
    )["encoding"]
    if encoding is None:
        raise ValueError("It holds binary data, not text.")
    return io.TextIOWrapper(io.BytesIO(data), encoding).read()


def without_embedded_files(text: str) -> str:
    return _DRAWING_URL.sub("", _DATA_URL.sub("", text))


def is_web_page(data: bytes) -> bool:
    """A download that ran into a login page is saved under the name of the file that was asked for."""
    return bool(re.match(rb"(?is)(\xef\xbb\xbf)?\s*(?=<).*?<(!doctype html|html|head|body|table)\b", data[:1000]))


def read_text(data: bytes) -> Reading:
    return Reading([Section(without_embedded_files(decoded(data)))])


def read_csv(data: bytes) -> Reading:
    """Not by anydoc, which takes about a kilobyte of memory for each cell."""
    text = re.sub(r"\Asep=.\n", "", without_embedded_files(decoded(data)))  # That line is a hint for Excel.

    def regularity(delimiter: str) -> tuple[int, int]:
        """`csv.Sniffer` gives up where a title stands above the header."""
        widths = Counter(map(len, csv.reader(io.StringIO(text[:20_000]), delimiter=delimiter)))
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    rows = csv.reader(io.StringIO(text), delimiter=max("\t;,|", key=regularity), skipinitialspace=True)
    try:
        return Reading([Section(markdown.table(rows))])
    except csv.Error as error:
        raise ValueError(f"Line {rows.line_num} cannot be read: {error}. Is a quotation mark left open?") from None


def read_json(data: bytes) -> Reading:
    """Escapes are spelled out, so that `Caf\\u00e9` is found as a word. Numbers and all else stay as they are."""

    def spelled_out(escapes: re.Match[str]) -> str:
        with suppress(ValueError):
            return json.dumps(json.loads(f'"{escapes[0]}"'), ensure_ascii=False)[1:-1]
        return escapes[0]

    return Reading([Section(without_embedded_files(re.sub(r"(?:\\u\w{4}|\\.)+", spelled_out, decoded(data))))])
