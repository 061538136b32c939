"""The text of a file, by its suffix."""

from importlib import import_module

from agent_pipeline.kit import needs_extra

from .process import ReaderProcess
from .reading import Reading
from .text import read_csv, read_json, read_text

TEXT_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt", ".text")
_PLAIN_READERS = {**dict.fromkeys(TEXT_SUFFIXES, read_text), ".json": read_json, ".csv": read_csv, ".tsv": read_csv}
# These need the extra. Each is a module with a function `read(data, suffix, max_bytes)`.
_CONVERTERS = {
    **dict.fromkeys((".html", ".htm"), "web_page"),
    ".pdf": "pdf",
    **dict.fromkeys((".docx", ".docm", ".doc", ".odt", ".rtf", ".epub"), "office"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "office"),
    **dict.fromkeys((".pptx", ".pptm", ".ppsx", ".ppt", ".pps", ".odp"), "office"),
}
SUFFIXES = {*_PLAIN_READERS, *_CONVERTERS}


def read(data: bytes, suffix: str, max_bytes: int, process: ReaderProcess) -> Reading:
    """Blocks until the file is read. The message of any error says what is wrong with the file."""
    if suffix in _PLAIN_READERS:
        return _PLAIN_READERS[suffix](data)
    with needs_extra("rag"):
        converter = import_module(f".{_CONVERTERS[suffix]}", __name__)
    return process.run(converter.read, data, suffix, max_bytes) if data else Reading([])
