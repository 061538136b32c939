"""The text of a file, by its suffix. A reader gives one text for each page."""

import io
import json
from collections.abc import Callable
from importlib import import_module

from agent_pipeline.kit import needs_extra


def _text(data: bytes) -> list[str]:
    try:
        return [io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()]
    except UnicodeDecodeError as error:
        raise ValueError(f"Byte {error.start} is not valid {error.encoding}. Save the file as UTF-8.") from None


def _html(data: bytes) -> list[str]:
    """As Markdown, which keeps headings, lists and tables."""
    with needs_extra("rag"):
        import_module("lxml")  # Unlike Python's own parser, it knows where a <p> or <td> without an end tag ends.
        from bs4 import BeautifulSoup
        from markdownify import MarkdownConverter

    converter = MarkdownConverter(
        heading_style="atx", strip=["a", "img"], escape_asterisks=False, escape_underscores=False
    )
    return [converter.convert_soup(BeautifulSoup(data, "lxml"))]


def _pdf(data: bytes) -> list[str]:
    with needs_extra("rag"):
        from pypdf import PdfReader

    pages = [page.extract_text() for page in PdfReader(io.BytesIO(data)).pages]
    if not "".join(pages).strip():
        raise ValueError("The PDF holds no text. If it is a scan, run it through OCR first.")
    return pages


READERS: dict[str, Callable[[bytes], list[str]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".rst", ".txt", ".text"), _text),
    **dict.fromkeys((".html", ".htm"), _html),
    ".pdf": _pdf,
}
