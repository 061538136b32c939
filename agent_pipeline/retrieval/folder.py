"""Keeps an index in step with a folder of files."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from logging import getLogger
from pathlib import Path
from typing import Any, TypeAlias

from agent_pipeline import Document

from .index import Index
from .readers import READERS
from .words import storable

logger = getLogger("agent_pipeline")
Progress: TypeAlias = Callable[[int, int, str], object]


@dataclass(frozen=True)
class FolderReport:
    """What became of each file, by its path within the folder.

    Attributes:
        indexed: New or changed.
        removed: No longer in the folder, and so no longer in the index.
        skipped: Of a kind that is not read.
        failed: With the reason. What the index held of such a file stays.
    """

    indexed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


async def index_folder(
    index: Index, folder: Path, metadata: Mapping[str, Any], progress: Progress | None
) -> FolderReport:
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder. Nothing was changed.")
    report = FolderReport()
    stored: dict[str, dict[str, Mapping[str, Any]]] = {}  # By file, the metadata of its documents.
    for document in await index.documents(where={"folder": str(folder)}):
        stored.setdefault(document.metadata["source"], {})[document.id] = document.metadata
    names = await asyncio.to_thread(_readable_files, folder, report)
    for done, name in enumerate(names, 1):
        old = stored.pop(name, {})
        try:
            new = await asyncio.to_thread(_read_if_changed, folder, name, metadata, old)
        except Exception as error:  # A parser may raise anything for a damaged file.
            _fail(report, name, error)
        else:
            if new:
                await index.add(new)
                if lost_pages := old.keys() - {document.id for document in new}:
                    await index.delete(lost_pages)
            (report.indexed if new else report.unchanged).append(name)
        if progress:
            progress(done, len(names), name)
    report.removed.extend(name for name in stored if not any(map(Path(name).is_relative_to, report.failed)))
    await index.delete([id for name in report.removed for id in stored[name]])
    return report


def _readable_files(folder: Path, report: FolderReport) -> list[str]:
    def within(*path: str) -> str:
        return Path(*path).relative_to(folder).as_posix()

    found: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=lambda error: _fail(report, within(error.filename), error)):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in files if not name.startswith(".")):
            (found if Path(name).suffix.lower() in READERS else report.skipped).append(within(parent, name))
    return found


def _read_if_changed(
    folder: Path, name: str, metadata: Mapping[str, Any], old: Mapping[str, Mapping[str, Any]]
) -> list[Document]:
    """A file is one document, and a PDF one for each page."""
    path = folder / name
    if not path.is_file():  # Reading a pipe would never end.
        raise ValueError("It is neither a file nor a link to one.")
    if name != storable(name):
        raise ValueError("Its name is not valid UTF-8. Rename it.")
    data, suffix = path.read_bytes(), path.suffix.lower()
    digest = sha256(data + ascii(sorted(metadata.items())).encode()).hexdigest()
    if {page["digest"] for page in old.values()} == {digest}:
        return []
    known = {"title": path.stem, **metadata, "folder": str(folder), "source": name, "digest": digest}
    pages = READERS[suffix](data)
    if suffix != ".pdf":
        return [Document(str(path), pages[0], known)]
    return [Document(f"{path}#page={page}", text, known | {"page": page}) for page, text in enumerate(pages, 1)]


def _fail(report: FolderReport, name: str, error: Exception) -> None:
    report.failed[name] = str(error) or type(error).__name__
    logger.warning("Could not read %s: %s", storable(name), report.failed[name])
