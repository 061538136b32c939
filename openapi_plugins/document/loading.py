"""A document from wherever it is."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

import httpx

from agent_pipeline.kit.http import ConnectionPool

from ..errors import OpenAPIError
from ..exchange.download import download
from ..exchange.logins import Logins
from ..threads import in_thread
from ..urls import parse_http_url, without_secrets
from .files import Address, Files, read_file
from .limits import MOST_DOCUMENT_BYTES, check_shape
from .model import OpenAPIDocument
from .nodes import Node
from .reader import Reader
from .repeats import without_repeats
from .swagger import SwaggerReader

StrPath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = StrPath | IO[bytes] | IO[str] | bytes | Mapping[str, Any]
_HOST = re.compile(r"localhost|\w[^/]+:|\w[^/]*\.[^/]+/")


def parse_openapi(source: Source, url: str | None = None, *, root: StrPath | None = None) -> OpenAPIDocument:
    """Read Swagger 2.0 or OpenAPI 3.0, 3.1 or 3.2, in JSON or YAML. This never uses the network.

    Args:
        source: A path, an open file, bytes or a dict.
        url: The address that the document counts as loaded from. It then refers to no file, unless `root` is given.
        root: The folder that references to files must stay in. For bytes or a dict, they also start there.

    Raises:
        OpenAPIError: It is not such a document, or is past a limit. Lesser flaws become `warnings`.
    """
    return _parse(source, parse_http_url(url, "url") if url else None, Files(root=_resolved(root)))


async def load_openapi(
    source: Source | httpx.URL,
    *,
    root: StrPath | None = None,
    allow_urls: bool | Sequence[str] = False,
    http_client: httpx.AsyncClient | None = None,
    timeout: float | None = 60,
) -> OpenAPIDocument:
    """Like `parse_openapi`, but `source` may be a URL, and references to URLs are fetched.

    Args:
        source: A URL, a path, an open file, bytes or a dict.
        root: The folder that references to files must stay in.
        allow_urls: What references may lead to beyond the document's own origin: starts of URLs, or `True` for all.
        http_client: Fetches the files, and stays the caller's.
        timeout: Seconds for each file.
    """
    return await load_document(source, root, allow_urls, ConnectionPool(http_client), timeout, None)


async def load_document(
    source: Source | httpx.URL,
    root: StrPath | None,
    allow_urls: bool | Sequence[str],
    pool: ConnectionPool,
    timeout: float | None,
    logins: Logins | None,
) -> OpenAPIDocument:
    """`load_openapi`, for a plugin that can sign in."""
    import anyio

    fetch = partial(download, pool, timeout, logins)

    def fetch_from_thread(url: httpx.URL, allows: Callable[[httpx.URL], bool]) -> tuple[httpx.URL, bytes]:
        anyio.from_thread.check_cancelled()
        return anyio.from_thread.run(fetch, url, allows)

    allowed = [allow_urls] if isinstance(allow_urls, str) else allow_urls
    files = Files(root=_resolved(root), allow_urls=allowed, fetch=fetch_from_thread)
    try:
        url = None
        if isinstance(source, httpx.URL) or _is_url(source):
            files.root = None
            url, source = await fetch(parse_http_url(str(source), "The document's URL"), lambda url: True)
        return await in_thread(_parse, source, url, files)
    finally:
        await pool.aclose()


def _is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"\s*https?://", source, re.IGNORECASE))


def _resolved(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser().resolve()


def _parse(source: Source, url: httpx.URL | None, files: Files) -> OpenAPIDocument:
    path = _path_of(source)
    name = path.name if path else without_secrets(url) if url else "The document"
    address: Address = url
    if files.root or not url:
        address = _resolved(path) or (files.root and files.root / "-")
    data = _copy(source, name) if isinstance(source, Mapping) else files.decode(_content(source, name), name)
    root = Node(data, files.begin(data, address))
    version = _version(root, name)
    document = (SwaggerReader if version.startswith("2") else Reader)(root, version).read()
    document.url = without_secrets(url) if url else None
    document.warnings = without_repeats(files.warnings)
    return document


def _path_of(source: Source) -> Path | None:
    if _is_url(source):
        raise OpenAPIError("To fetch a URL, use `await OpenAPIPlugin.load(url)` or `await load_openapi(url)`.")
    if isinstance(source, str) and re.search(r"\n|^\s*\{", source):
        raise OpenAPIError("A string is taken as a path. Give the document's text as bytes, with text.encode().")
    if isinstance(source, str) and _HOST.match(source) and not os.path.exists(source):
        path = source.partition("?")[0].rpartition("@")[2]  # Without a key or a password.
        raise OpenAPIError(
            f"Cannot read {path}: there is no such file. If it is a URL, begin it with http:// or https://."
        )
    if isinstance(source, str | os.PathLike):
        return Path(source)
    name = getattr(source, "name", None)
    return Path(name) if isinstance(name, str) and os.path.isfile(name) else None


def _content(source: object, name: str) -> bytes:
    if isinstance(source, str | os.PathLike):
        return read_file(Path(source).expanduser())
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if not hasattr(source, "read"):
        raise TypeError(f"A document is a path, an open file, bytes or a dict, not {type(source).__name__}.")
    try:
        content = source.read(MOST_DOCUMENT_BYTES + 1)
    except UnicodeDecodeError:
        raise OpenAPIError(f"{name} is not in the encoding that it was opened with. Open it with 'rb'.") from None
    return content.encode() if isinstance(content, str) else bytes(content)


def _copy(source: Mapping[str, Any], name: str) -> Any:
    """Another YAML loader may have left dates, and numbers as keys."""
    check_shape(data := dict(source), name)
    return json.loads(json.dumps(data, default=str, skipkeys=True), parse_constant=str)


def _version(root: Node, name: str) -> str:
    version = (root["openapi"] or root["swagger"] or root["swaggerVersion"]).text()
    if re.match(r"[23](\.|$)", version):
        return version if "." in version else f"{version}.0"
    if version:
        raise OpenAPIError(f"{name} has the version {version}. Swagger 2.0 and OpenAPI 3.0 to 3.2 can be read.")
    if not isinstance(root["paths"].value, dict):
        problem = "it has neither 'openapi' nor 'swagger' at its top" if root else "it is empty"
        raise OpenAPIError(f"{name} is not an OpenAPI document: {problem}.")
    version = "2.0" if root.value.keys() & {"host", "basePath", "definitions", "securityDefinitions"} else "3.0"
    root.warn(f"there is neither 'openapi' nor 'swagger', so it is read as {version}")
    return version
