"""Marks, in the XML of an office file, what anydoc would lose: raised digits, hidden text, and where a slide ends."""

import io
import re
from zipfile import ZipFile

from lxml import etree

from .reading import check_size

# Characters for private use, which no real text holds. The first two stand on both sides of what they mark.
RAISED, LOWERED, SLIDE_BREAK = "\U0010fff0", "\U0010fff1", "\U0010fff2"

_OFFICE = "http://schemas.openxmlformats.org"
_RELATIONSHIPS = f"{_OFFICE}/officeDocument/2006/relationships"
_OPEN_DOCUMENT = "urn:oasis:names:tc:opendocument:xmlns"
_BREAK_SLIDE = f"""<sld xmlns="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main"><cSld>
    <spTree><sp><txBody><a:p><a:r><a:t>{SLIDE_BREAK}</a:t></a:r></a:p></txBody></sp></spTree></cSld></sld>"""
_BREAK_PAGE = f"""<page xmlns="{_OPEN_DOCUMENT}:drawing:1.0">
    <frame><text-box><p xmlns="{_OPEN_DOCUMENT}:text:1.0">{SLIDE_BREAK}</p></text-box></frame></page>"""
_PARTS_WITH_TEXT = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml|ppt/slides/[^/]+\.xml|xl/sharedStrings\.xml")
_MEDIA = re.compile(r"(word|ppt|xl)/media/|Pictures/")


class OfficeArchive:
    """An Office Open XML, OpenDocument or EPUB file. Each is a ZIP archive."""

    def __init__(self, data: bytes, max_bytes: int) -> None:
        with ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            check_size(sum(entry.file_size for entry in entries), max_bytes, "Its unpacked content")
            self._parts: dict[str, bytes] = {}
            for entry in entries:
                with archive.open(entry) as part:  # No more is unpacked than the entry declares.
                    self._parts[entry.filename] = b"" if _MEDIA.match(entry.filename) else part.read(entry.file_size)
        if b"encryption-data" in self._parts.get("META-INF/manifest.xml", b""):
            raise ValueError("It needs a password. Save a copy without one.")
        self.sheet_names: list[str] = []
        self.warnings: list[str] = []

    def marked(self) -> bytes:
        """The archive with its marks. This also fills in `sheet_names` and `warnings`."""
        for name in filter(_PARTS_WITH_TEXT.fullmatch, self._parts):
            _mark_runs(root := self._xml(name))
            self._parts[name] = etree.tostring(root)
        for name in [name for name in self._parts if name.endswith((".xhtml", ".html", ".htm"))]:  # An EPUB's chapters
            self._parts[name] = re.sub(rb"<sup(?: [^<>]*)?(?<!/)>|</sup>", RAISED.encode(), self._parts[name])
        if "ppt/presentation.xml" in self._parts:
            self._separate_slides()
        if "xl/workbook.xml" in self._parts:
            self._inspect_workbook()
        if "content.xml" in self._parts:
            self._mark_open_document()
        with ZipFile(file := io.BytesIO(), "w") as archive:
            for name, part in self._parts.items():
                archive.writestr(name, part)
        return file.getvalue()

    def _xml(self, name: str) -> etree._Element:
        return etree.fromstring(self._parts[name], etree.XMLParser(resolve_entities=False))

    def _separate_slides(self) -> None:
        presentation, links = self._xml("ppt/presentation.xml"), self._xml("ppt/_rels/presentation.xml.rels")
        for number, slide in enumerate(presentation.findall("{*}sldIdLst/{*}sldId")[1:]):
            name = f"break{number}"
            slide.addprevious(etree.Element(slide.tag, {f"{{{_RELATIONSHIPS}}}id": name}))
            etree.SubElement(links, links[0].tag, Id=name, Type=f"{_RELATIONSHIPS}/slide", Target=f"{name}.xml")
            self._parts[f"ppt/{name}.xml"] = _BREAK_SLIDE.encode()
        self._parts["ppt/presentation.xml"] = etree.tostring(presentation)
        self._parts["ppt/_rels/presentation.xml.rels"] = etree.tostring(links)

    def _inspect_workbook(self) -> None:
        sheets = self._xml("xl/workbook.xml").findall("{*}sheets/{*}sheet")
        self.sheet_names = [sheet.get("name", "") for sheet in sheets if sheet.get("state", "visible") == "visible"]
        parts = [part for name, part in self._parts.items() if name.startswith("xl/worksheets/")]
        hidden_cells = re.compile(rb'<(?:row|col) [^<>]*hidden="(?:1|true)"')
        if len(self.sheet_names) < len(sheets) or any(map(hidden_cells.search, parts)):
            self.warnings.append("Its hidden or filtered rows, columns or sheets were left out.")
        if any(re.search(rb'(?<!t="str")><f>[^<]*</f>(<v ?/>|<v></v>)?</c>', part) for part in parts):
            self.warnings.append("Some formulas have no saved result. Open and save it in a spreadsheet program.")

    def _mark_open_document(self) -> None:
        content = self._xml("content.xml")
        styles = {_attribute(each.getparent(), "name"): each for each in content.iter("{*}text-properties")}
        for span in list(content.iter("{*}span")):
            style = styles.get(_attribute(span, "style-name"))
            if _attribute(style, "display") == "none":
                span.clear(keep_tail=True)
            _mark(span, _attribute(style, "text-position"))
        for page in content.findall("{*}body/{*}presentation/{*}page")[1:]:
            page.addprevious(etree.fromstring(_BREAK_PAGE))
        self.sheet_names = [_attribute(each, "name") for each in content.findall("{*}body/{*}spreadsheet/{*}table")]
        self._parts["content.xml"] = etree.tostring(content)


def _mark_runs(root: etree._Element) -> None:
    """Word, PowerPoint and Excel all keep text in runs, `r`, with their format in `rPr`."""
    for format in root.findall(".//{*}r/{*}rPr"):
        hiding = format.find("{*}vanish")
        for text in format.itersiblings("{*}t"):
            if hiding is not None and _attribute(hiding, "val") not in ("0", "false", "off"):
                text.text = ""
            _mark(text, format.get("baseline") or _attribute(format.find("{*}vertAlign"), "val"))


def _mark(element: etree._Element, position: str) -> None:
    """The position is a word, such as `superscript`, or a distance from the baseline."""
    if element.text and re.match("su[pb]|-?[1-9]", position):
        mark = LOWERED if position.startswith(("sub", "-")) else RAISED
        element.text = f"{mark}{element.text}{mark}"


def _attribute(element: etree._Element | None, name: str) -> str:
    """In whichever namespace."""
    attributes = () if element is None else element.items()
    return next((str(value) for key, value in attributes if etree.QName(key).localname == name), "")
