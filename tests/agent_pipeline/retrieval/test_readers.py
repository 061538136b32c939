"""What each kind of file is read as. All files are in one folder, since a process is started for each pass over one."""

import asyncio
import base64
import io
import zipfile
from types import SimpleNamespace

import pytest

from agent_pipeline import RagProvider, SQLiteIndex
from tests.support import office_files as make
from tests.support.outside import shared

LEAVE = "| Country | Grade | Days |\n| --- | --- | --- |\n| Norway | Junior | 25 |\n| Norway | Senior | 30 |"
ROWS = [["Country", "Grade", "Days"], ["Norway", "Junior", "25"], ["Norway", "Senior", "30"]]
CAFE = "Café staff get 30 days of leave, and a €500 bonus."
RUSSIAN = "Сотрудники получают 30 дней отпуска в год."
PICTURE = base64.b64encode(bytes(range(256)) * 40).decode()
HEAD = "<tr><th>Country<th>Grade<th>Days"


def csv(separator=",", newline="\n", above=""):
    return above + newline.join(separator.join(row) for row in ROWS)


def marked_word_file():
    document = make.word("Holds 10")
    for text, format in [("1", "superscript"), ("2", "superscript"), (" l of H", None), ("2", "subscript")]:
        setattr(document.paragraphs[0].add_run(text).font, format or "bold", True)
    document.paragraphs[0].add_run("O for ")
    document.paragraphs[0].add_run("50").font.strike = True
    document.paragraphs[0].add_run(" old").font.hidden = True
    return make.saved(document)


def merged_word_table():
    table = (document := make.word()).add_table(3, 3)
    table.cell(1, 0).merge(table.cell(2, 0))
    for y, row in enumerate(ROWS):
        for x, text in enumerate(row):
            table.cell(y, x).text = text
    return make.saved(document)


def report_workbook():
    book = make.workbook(Leave=[["Leave by country"], [], *ROWS], Rates=[["Tax", "Rate"], ["VAT", 0.15]], Old=[[20]])
    book["Leave"].merge_cells("A1:C1")
    book["Leave"].merge_cells("A4:A5")
    book["Rates"]["B2"].number_format = "0%"
    book["Old"].sheet_state = "hidden"
    return make.saved(book)


def reordered_slides():
    deck = make.slides("Otters", "", "Holds 10", "Newts")
    power = deck.slides[2].shapes[0].text_frame.paragraphs[0].add_run()
    power.text = "3"
    power.font._element.set("baseline", "30000")
    deck.slides._sldIdLst.insert(0, deck.slides._sldIdLst[3])
    return make.saved(deck)


def with_part(data, name, content):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return make.archive({each: archive.read(each) for each in archive.namelist()} | {name: content})


def staff(numbers):
    return [[f"Person {n}", f"Team {n}" if n % 3 else "", str(100 + n)] for n in numbers]


def staff_table(numbers):
    return "\n".join(f"|{'|'.join(row)}|" for row in [["Name", "Team", "Days"], ["---"] * 3, *staff(numbers)])


def odp_page(text):
    return f"<draw:page><draw:frame><draw:text-box><text:p>{text}</text:p></draw:text-box></draw:frame></draw:page>"


# By the file's name: its content, and its text, or the text of each of its places.
READ = {
    "windows.txt": (CAFE.encode("cp1252"), CAFE),
    "russian.txt": (RUSSIAN.encode("cp1251"), RUSSIAN),
    "late-accent.txt": (f"{'word ' * 50_000}é", f"{'word ' * 50_000}é"),
    "picture.md": (f"See ![it](data:image/png;base64,{PICTURE}) now", "See ![it]() now"),
    "reference.md": (f"[1]: <data:image/png;base64,{PICTURE}>\nEnd", "[1]: <>\nEnd"),
    "escapes.json": (r'{"a": "Caf\u00e9 \\u00e9\n", "b": 1.10}', r'{"a": "Café \\u00e9\n", "b": 1.10}'),
    "latin.html": (f"<meta charset=iso-8859-1><p>{CAFE}".encode("cp1252"), CAFE),
    "powers.html": ("10<sup>3</sup> 2<sup>-1</sup> 1<sup>st</sup> CO<sub>2</sub>", "10^3 2^(-1) 1st CO₂"),
    "links.html": ("<nav><a>Home</a><a>About</a></nav><main><span>3</span><span>0</span></main>", "Home About\n\n30"),
    "hidden.html": ("<p hidden>a<p style='DISPLAY: none'>b<p>c<template>d</template><noscript>e</noscript>", "c"),
    "rows.html": (f"<table>{HEAD}<tr><td rowspan=2>Norway<td>Junior<td>25<tr><td>Senior<td>30</table>", LEAVE),
    "layout.html": (f"<table><td>Menu<td><table>{HEAD}<tr><td>a|b<td hidden>x<td>1</table></table>", (
        "Menu\n\n| Country | Grade | Days |\n| --- | --- | --- |\n| a\\|b |  | 1 |"
    )),
    "header.html": (
        "<table><caption>Leave</caption><tr><th rowspan=2>Land<th colspan=2>Days<tr><th>Junior<th>Senior"
        "<tr><td>Spain<td colspan=2>22</table>",
        "Leave\n\n| Land | Days Junior | Days Senior |\n| --- | --- | --- |\n| Spain | 22 | 22 |",
    ),
    "export.xls": (f"<html><table>{HEAD}</table>", "| Country | Grade | Days |\n| --- | --- | --- |"),
    "semicolons.csv": (csv(";", "\r\n", "sep=;\r\n").encode("utf-8-sig"), LEAVE),
    "tabs.tsv": (csv("\t").encode("utf-16"), LEAVE),
    "titled.csv": (csv(newline="\n\n", above="Leave,,\n\n"), f"Leave\n\n{LEAVE}"),
    "stacked.csv": (csv() + "\n,,\nTax,Rate\nVAT,15", f"{LEAVE}\n\n| Tax | Rate |\n| --- | --- |\n| VAT | 15 |"),
    "decimals.csv": ("Rate;Cap\n1,5;2,5", "| Rate | Cap |\n| --- | --- |\n| 1,5 | 2,5 |"),
    "header.csv": (
        ",Days,\nLand,Junior,Senior\nSpain,2,3",
        "| Land | Days Junior | Days Senior |\n| --- | --- | --- |\n| Spain | 2 | 3 |",
    ),
    "marks.docx": (marked_word_file(), "Holds 10^12 l of H₂O for ~~50~~"),
    "merged.docx": (merged_word_table(), LEAVE),
    "power.epub": (make.epub("<p>Holds 10<sup class='a'>3</sup> l</p>"), "Holds 10^3 l"),
    "power.rtf": (r"{\rtf1\ansi Holds 10{\super 3} l}", "Holds 10^3 l"),
    "one.xlsx": (make.saved(make.workbook(Leave=ROWS)), {"sheet=Leave": LEAVE}),
    "beside-empty.xlsx": (make.saved(make.workbook(Blank=[], Leave=ROWS)), {"sheet=Leave": LEAVE}),
    "report.xlsx": (
        report_workbook(),
        {"sheet=Leave": f"Leave by country\n\n{LEAVE}", "sheet=Rates": "| Tax | Rate |\n| --- | --- |\n| VAT | 15% |"},
    ),
    "deck.pptx": (reordered_slides(), {"slide=1": "Newts", "slide=2": "Otters", "slide=4": "Holds 10^3"}),
    "deck.odp": (make.open_document("presentation", odp_page("a") + odp_page("b")), {"slide=1": "a", "slide=2": "b"}),
    "power.odt": (
        make.open_document(
            "text",
            '<text:p>10<text:span text:style-name="T1">3</text:span></text:p>',
            '<style:style style:name="T1"><style:text-properties style:text-position="super 58%"/></style:style>',
        ),
        "10^3",
    ),
    "power.pdf": (make.drawn_pdf([(50, 700, 12, "Holds 10"), (97, 704, 7, "3")]), {"page=1": "Holds 10^3"}),
    "broken.pdf": (
        make.drawn_pdf(make.pdf_lines("A reim-", "bursement, pre-", "and post-tax, for part-", "time or part-time")),
        {"page=1": "A reimbursement, pre-\nand post-tax, for part-time or part-time"},
    ),
    "table.pdf": (
        make.drawn_pdf(*map(make.pdf_table, [[["Name", "Team", "Days"], *staff(range(1, 9))], staff(range(9, 18))])),
        {"page=1": staff_table(range(1, 9)), "page=2": staff_table(range(9, 18))},
    ),
    "scans.pdf": (make.drawn_pdf([], make.pdf_lines("30"), []), {"page=2": "30"}),
}  # fmt: skip
FAILED = {
    "binary.txt": (bytes(range(256)), "binary data"),
    "quote.csv": ('a,b\n"c,d\n' + "e,f\n" * 40_000, "quotation mark"),
    "cut.docx": (make.saved(make.word("Otters"))[:2000], "damaged"),
    "cut-slide.pptx": (with_part(make.saved(make.slides("a", "b")), "ppt/slides/slide2.xml", "<sld"), "damaged"),
    "login.xlsx": ("\n<!DOCTYPE html><title>Sign in</title>", "is a web page"),
    "locked.odt": (make.archive({"META-INF/manifest.xml": "<manifest:encryption-data/>"}), "needs a password"),
    "deep.html": ("<b>" * 1500 + "a", "nested too deeply"),
    "large.txt": ("a" * 2_000_001, "Its size is over the limit of 2,000,000 bytes"),
    "bomb.docx": (with_part(make.saved(make.word("a")), "word/document.xml", " " * 3_000_000), "over the limit"),
    "bomb.pdf": (make.drawn_pdf(make.pdf_lines(" " * 3_000_000)), "over the limit"),
    "bomb.html": ("<table><tr><td colspan=1000 rowspan=0>a<td>b" + "<tr>" * 1000, "over the limit"),
}
WARNED = {
    "app.html": ("<title>App</title><div id=root></div><noscript>Turn on JavaScript</noscript>", "holds no text"),
    "blank.docx": (make.saved(make.word()), "holds no text"),
    "nothing.xlsx": (b"", "holds no text"),
    "formula.xlsx": (make.saved(make.workbook(Sums=[["a", "b"], [1, "=A2*2"]])), "no saved result"),
    "report.xlsx": (READ["report.xlsx"][0], "hidden or filtered"),
    "scans.pdf": (READ["scans.pdf"][0], "Pages 1, 3 hold no text"),
    "deck.pptx": (READ["deck.pptx"][0], "Slide 3 holds no text"),
    "photo.JPG": (b"", "kind .jpg are not read"),
    "~$merged.docx": (b"", "lock file"),
}


def read_folder(folder):
    async def read():
        async with SQLiteIndex(":memory:") as index:
            report = await RagProvider(index).add_folder(folder, max_bytes=2_000_000)
            return report, await index.documents()

    report, documents = asyncio.run(read())
    texts = {}
    for document in documents:
        texts.setdefault(document.metadata["source"], {})[document.id.partition("#")[2]] = document.text
    return SimpleNamespace(report=report, texts={name: places.get("", places) for name, places in texts.items()})


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, (content, _) in (READ | FAILED | WARNED).items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_folder(folder)


@pytest.mark.parametrize("name", READ)
def test_a_file_is_read_as_a_person_sees_it(read, name):
    assert read.texts.get(name, read.report.failed.get(name)) == READ[name][1]
    assert (name in read.report.warnings) == (name in WARNED)


@pytest.mark.parametrize("name", FAILED)
def test_a_file_that_fails_is_named_with_the_cause(read, name):
    assert FAILED[name][1] in read.report.failed[name]


@pytest.mark.parametrize("name", WARNED)
def test_what_is_left_out_is_told(read, name):
    assert WARNED[name][1] in read.report.warnings[name]


def test_empty_and_skipped_files_are_not_counted_as_indexed(read):
    assert read.report.empty == ["app.html", "blank.docx", "nothing.xlsx"]
    assert read.report.skipped == ["photo.JPG", "~$merged.docx"]
    assert set(read.report.indexed) == {*READ, "formula.xlsx"}


def test_files_of_other_makers():
    read = read_folder(shared("faults/documents"))
    assert all("30" in str(read.texts[f"office/leave.{kind}"]) for kind in ("csv", "docx", "json", "pptx", "xlsx"))
    assert read.texts["rag/form.pdf"] == {"page=1": "Days of leave: d: thirty"}
    assert "reimbursement" in read.texts["rag/hyphen.pdf"]["page=1"]
    causes = {"rag/locked.pdf": "needs a password", "rag/login.pdf": "is a web page", "rag/truncated.pdf": "is damaged"}
    assert {name: causes[name] in reason for name, reason in read.report.failed.items()} == dict.fromkeys(causes, True)
