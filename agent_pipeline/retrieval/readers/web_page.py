"""HTML as Markdown that says what a browser shows."""

import re
from typing import Any

import lxml  # noqa: F401  Unlike Python's own parser, it knows where a <p> or <td> without an end tag ends.
from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from . import markdown
from .reading import Reading, Section, check_size
from .text import decoded, without_embedded_files

_UNSEEN = {"script", "style", "template", "noscript", "title"}
_HIDING_STYLE = re.compile(r"(?i)(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)")
_RAISING_STYLE = re.compile(r"(?i)vertical-align\s*:\s*super")
_CONTROLS = {"a", "button", "label", "option"}
_BLOCKS = "address aside center details fieldset figure footer form header legend main nav summary".split()  # noqa: SIM905
_SAME_AS = {"strike": "del", **dict.fromkeys(_BLOCKS, "div")}
_WIDEST_SPAN = 1000  # As in a browser.


def read(data: bytes, suffix: str, max_bytes: int) -> Reading:
    page = BeautifulSoup(decoded(data), "lxml")
    title = page.head.title.get_text().strip() if page.head and page.head.title else ""
    for element in page.find_all(_is_unseen):
        if element.name in ("td", "th"):
            element.clear()  # The cells after it keep their columns.
        else:
            element.extract()
    for element in page.find_all(True):
        if element.name == "span" and _RAISING_STYLE.search(str(element.get("style"))):
            element.name = "sup"
        element.name = _SAME_AS.get(element.name, element.name)
        if _stands_apart(element):
            element.insert(0, " ")
    for table in filter(_is_layout, page.find_all("table")):
        for part in [table, *_rows(table), *(cell for row in _rows(table) for cell in _cells(row))]:
            part.name = "div"
    text = without_embedded_files(_Converter(max_bytes).convert_soup(page))
    text = "\n".join(line.rstrip() for line in text.strip().split("\n"))
    return Reading([Section(f"{title}\n\n{text}".strip() if text else "")])


def _is_unseen(element: Tag) -> bool:
    is_hidden = element.get("hidden") not in (None, "until-found") or _HIDING_STYLE.search(str(element.get("style")))
    # A page that hides all of itself does so only until its script has run.
    return element.name in _UNSEEN or (bool(is_hidden) and element.name not in ("html", "body"))


def _stands_apart(element: Tag) -> bool:
    """Whether a style sheet presumably parts it from the element before. Editors also cut words into spans."""
    before = element.previous_sibling
    if not isinstance(before, Tag):
        return False
    if element.name in _CONTROLS or before.name in _CONTROLS:
        return element.name not in ("sup", "sub")
    if element.name == before.name == "span":
        last, first = before.get_text()[-1:], element.get_text()[:1]
        return last.islower() and (first.isupper() or first.isdigit())
    return False


def _is_layout(table: Tag) -> bool:
    """Older pages and e-mails use tables to place their text."""
    return bool(table.find("table")) or table.get("role") == "presentation" or len(table(["td", "th"], limit=2)) < 2


def _rows(table: Tag) -> list[Tag]:
    """In the order that they are shown."""
    rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
    return sorted(rows, key=lambda row: {"thead": -1, "tfoot": 1}.get(row.parent.name if row.parent else "", 0))


def _cells(row: Tag) -> list[Tag]:
    return [cell for cell in row.find_all(["td", "th"]) if cell.find_parent("tr") is row]


def _span(cell: Tag, name: str) -> int:
    number = re.match(r"\s*(\d{1,9})", str(cell.get(name)))
    return int(number[1]) if number else 1


class _Converter(MarkdownConverter):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(heading_style="atx", strip=["a"], escape_asterisks=False, escape_underscores=False)
        self._max_bytes = max_bytes
        self._cell_texts: dict[int, str] = {}
        self._table_size = 0

    def convert_sup(self, el: Tag, text: str, parent_tags: Any) -> str:
        return markdown.raised(text)

    def convert_sub(self, el: Tag, text: str, parent_tags: Any) -> str:
        return markdown.lowered(text)

    def convert_img(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f" [{el['alt']}] " if el.get("alt") else ""

    def convert_td(self, el: Tag, text: str, parent_tags: Any) -> str:
        self._cell_texts[id(el)] = text
        return "" if el.find_parent("tr") and el.find_parent("table") else f" {text} "

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: Any) -> str:
        return text

    def convert_table(self, el: Tag, text: str, parent_tags: Any) -> str:
        """`text` is what stands outside the cells, such as the caption."""
        rows = _rows(el)
        grid: list[dict[int, str]] = [{} for _ in rows]
        for top, row in enumerate(rows):
            left = 0
            for cell in _cells(row):
                while left in grid[top]:
                    left += 1
                content, width = self._cell_texts.pop(id(cell), ""), min(_span(cell, "colspan") or 1, _WIDEST_SPAN)
                below = range(top, min(top + (_span(cell, "rowspan") or len(rows)), len(rows)))
                self._table_size += len(below) * width * (len(content) + 3)
                check_size(self._table_size, self._max_bytes, "The text of its tables")
                for place in below:
                    if rows[place].parent is row.parent:  # A span ends with its <thead> or <tbody>.
                        grid[place] |= dict.fromkeys(range(left, left + width), content)
        table = markdown.table([row.get(left, "") for left in range(max(row, default=-1) + 1)] for row in grid)
        return f"\n\n{text.strip()}\n\n{table}\n\n" if text.strip() else f"\n\n{table}\n\n"
