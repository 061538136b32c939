"""The files of a document, and which of them it may refer to."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote, urlsplit

import httpx

from ..errors import OpenAPIError
from ..urls import is_http, origin, without_secrets
from .decoding import decode
from .limits import MOST_DOCUMENT_BYTES, MOST_FILES, too_large

if TYPE_CHECKING:
    from .nodes import Node

Address: TypeAlias = Path | httpx.URL | None
# Takes a URL and a test for each redirect. Gives the last URL and its content.
Fetch: TypeAlias = Callable[[httpx.URL, Callable[[httpx.URL], bool]], tuple[httpx.URL, bytes]]


class Flaw(Exception):
    """Something wrong in a document, which costs no more than the part that it is in."""


@dataclass(eq=False)
class DocumentFile:
    """`name` starts the place of a warning, and is empty for the first file. `names` are its `$id`s and anchors."""

    data: Any
    address: Address
    name: str
    files: Files
    names: dict[str, Node] | None = None


@dataclass(kw_only=True)
class Files:
    root: Path | None = None
    allow_urls: bool | Sequence[str] = False
    fetch: Fetch | None = None
    warnings: dict[str, None] = field(default_factory=dict)
    _by_address: dict[Address, DocumentFile | str] = field(default_factory=dict)
    _size: int = 0

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def decode(self, content: bytes, name: str) -> Any:
        self._size += len(content)
        if self._size > MOST_DOCUMENT_BYTES:
            raise too_large(name)
        return decode(content, name, self.warn)

    def begin(self, data: Any, address: Address) -> DocumentFile:
        self.first = self._by_address[address] = DocumentFile(data, address, "", self)
        return self.first

    def open(self, target: str, referrer: DocumentFile) -> DocumentFile:
        """The file that `referrer` calls `target`. Each is read once, and so is each failure."""
        try:
            address = self._locate(target, referrer.address)
        except (ValueError, OSError, RuntimeError, httpx.InvalidURL):  # A loop of symlinks is a RuntimeError.
            raise Flaw("it is not a valid address") from None
        if address not in self._by_address:
            if len(self._by_address) >= MOST_FILES or self._size > MOST_DOCUMENT_BYTES:
                raise OpenAPIError(
                    f"The document is past the limit of {MOST_FILES:,} files or {MOST_DOCUMENT_BYTES >> 20} MB."
                )
            try:
                self._by_address[address] = self._read(address)
            except OpenAPIError as error:
                self._by_address[address] = str(error).rstrip(".")
        if isinstance(file := self._by_address[address], str):
            raise Flaw(file)
        return file

    def _locate(self, target: str, base: Address) -> Path | httpx.URL:
        if isinstance(base, httpx.URL):
            if not self._allows(url := base.join(target), base):
                raise Flaw("a document from a URL may refer only to its own origin, or to allow_urls=")
            return url
        if urlsplit(target).scheme in ("http", "https"):
            if not self._allows(url := httpx.URL(target), None):
                raise Flaw("a URL is read only if allow_urls= of load or load_openapi allows it")
            return url
        if base is None:
            raise Flaw("the document has no folder to look in; give its path, or root=")
        relative = Path(unquote(target).replace("\\", "/"))
        if urlsplit(target).scheme or relative.anchor:
            raise Flaw("a file must be given by a relative path")
        path = (base.parent / relative).resolve()
        if self.root and not path.is_relative_to(self.root):
            raise Flaw("the file is outside root=")
        if path.suffix.lower() not in (".json", ".yaml", ".yml") and path not in self._by_address:
            raise Flaw("only .json, .yaml and .yml files are read")
        if not path.is_file():
            raise Flaw("there is no such file")
        return path

    def _allows(self, url: httpx.URL, referrer: httpx.URL | None) -> bool:
        if not is_http(url):
            return False
        if self.allow_urls is True or (referrer and origin(url) == origin(referrer)):
            return True
        allowed = map(httpx.URL, self.allow_urls or ())
        climbs = ".." in url.path.split("/")  # httpx resolves a plain `..`, but not an escaped one.
        return not climbs and any(origin(url) == origin(start) and url.path.startswith(start.path) for start in allowed)

    def _read(self, address: Path | httpx.URL) -> DocumentFile:
        if isinstance(address, Path):
            first = self.first.address
            name = os.path.relpath(address, first.parent) if isinstance(first, Path) else address.name
            return DocumentFile(self.decode(read_file(address), name), address, name, self)
        if not self.fetch:
            raise OpenAPIError("only OpenAPIPlugin.load and load_openapi fetch URLs")
        name = without_secrets(address)
        last, content = self.fetch(address, lambda url: self._allows(url, address))
        return DocumentFile(self.decode(content, name), last, name, self)


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_DOCUMENT_BYTES:
            raise too_large(path.name)
        with path.open("rb") as file:
            return file.read(MOST_DOCUMENT_BYTES + 1)  # A pipe has no size.
    except OSError as error:
        raise OpenAPIError(f"Cannot read {path}: {error.strerror}.") from None
