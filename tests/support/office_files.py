"""Word, Excel, PowerPoint, OpenDocument and PDF files, made by other libraries than those that read them."""

import io
import zipfile

import docx
import openpyxl
import pptx
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def word(*paragraphs):
    document = docx.Document()
    for text in paragraphs:
        document.add_paragraph(text)
    return document


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def slides(*texts):
    """Without titles, so that nothing in the text shows where a slide begins."""
    deck = pptx.Presentation()
    for text in texts:
        deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_textbox(0, 0, 9000, 9000).text_frame.text = text
    return deck


def archive(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        for name, data in parts.items():
            zipped.writestr(name, data)
    return file.getvalue()


def open_document(kind, body, styles=""):
    spaces = {"draw": "drawing", **{name: name for name in ("office", "text", "table", "style")}}
    declared = " ".join(f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for p, name in spaces.items())
    content = f"""<office:document-content {declared}><office:automatic-styles>{styles}</office:automatic-styles>
        <office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"""
    return archive({"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content})


def epub(body):
    container = """<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">
        <rootfiles><rootfile full-path="book.opf"/></rootfiles></container>"""
    package = """<package xmlns="http://www.idpf.org/2007/opf"><spine><itemref idref="a"/></spine>
        <manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest></package>"""
    chapter = f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>'
    parts = {"META-INF/container.xml": container, "book.opf": package, "a.xhtml": chapter}
    return archive({"mimetype": "application/epub+zip", **parts})


def drawn_pdf(*pages):
    """Each page is a list of (x, y, size, text)."""

    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, font = PdfWriter(), named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for pieces in pages:
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        drawn = (f"BT /F1 {size} Tf {x} {y} Td ({text}) Tj ET" for x, y, size, text in pieces)
        content.set_data(" ".join(drawn).encode())
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        page.replace_contents(content)
        page.compress_content_streams()
    writer.write(file := io.BytesIO())
    return file.getvalue()


def pdf_lines(*lines):
    return [(50, 700 - 14 * place, 12, line) for place, line in enumerate(lines)]


def pdf_table(rows):
    return [(50 + 150 * x, 700 - 18 * y, 11, cell) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell]
