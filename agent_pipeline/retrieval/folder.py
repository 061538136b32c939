"""Keeps an index in step with a folder of files."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from hashlib import sha256
from logging import getLogger
from pathlib import Path
from typing import Any, TypeAlias

from agent_pipeline import Document

from .index import Index
from .readers import SUFFIXES, TEXT_SUFFIXES, read
from .readers.process import ReaderProcess
from .readers.reading import Reading, check_size
from .words import storable

logger = getLogger("agent_pipeline")
OnProgress: TypeAlias = Callable[[int, int, str], object]
_READERS_VERSION = b"2"  # Raise it when a file would now be read differently, so that it is indexed again.


@dataclass(frozen=True)
class FolderReport:
    """What became of each file, by its path within the folder.

    Attributes:
        indexed: New or changed.
        removed: No longer in the folder, and so no longer in the index.
        skipped: Of a kind that is not read.
        failed: With the reason. What the index held of such a file stays.
        empty: Read, but without any text.
        warnings: Why a file is `skipped` or `empty`, or what is missing of one that is `indexed` or `unchanged`.
    """

    indexed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
    warnings: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class _Stored:
    """What the index holds of one file."""

    ids: set[str] = field(default_factory=set)
    digests: set[str] = field(default_factory=set)
    warning: str = ""


class FolderUpdate:
    """One pass over a folder. It holds the text of one file at a time."""

    def __init__(self, index: Index, folder: Path, metadata: Mapping[str, Any], max_bytes: int) -> None:
        self._index = index
        self._folder = folder
        self._metadata = metadata
        self._max_bytes = max_bytes
        self._process = ReaderProcess()
        self._report = FolderReport()

    async def run(self, progress: OnProgress | None) -> FolderReport:
        if not self._folder.is_dir():
            raise NotADirectoryError(f"{self._folder} is not a folder. Nothing was changed.")
        stored = await self._stored_files()
        names = await asyncio.to_thread(self._readable_files)
        with closing(self._process):
            for done, name in enumerate(names, 1):
                await self._update(name, stored.pop(name, _Stored()))
                if progress:
                    progress(done, len(names), name)
        report = self._report
        # The files of a subfolder that could not be listed may still be there.
        report.removed.extend(
            name for name in stored if not any(parent.as_posix() in report.failed for parent in Path(name).parents)
        )
        await self._index.delete([id for name in report.removed for id in stored[name].ids])
        return report

    async def _stored_files(self) -> dict[str, _Stored]:
        files: dict[str, _Stored] = {}
        # An index that is no subclass of `Index` has only the four methods.
        list_metadata = getattr(type(self._index), "list_metadata", Index.list_metadata)
        for id, metadata in (await list_metadata(self._index, where={"folder": str(self._folder)})).items():
            file = files.setdefault(metadata["source"], _Stored())
            file.ids.add(id)
            file.digests.add(metadata["digest"])
            file.warning = metadata.get("reading_warning", file.warning)
        return files

    def _readable_files(self) -> list[str]:
        def within(*path: str) -> str:
            return Path(*path).relative_to(self._folder).as_posix()

        found: list[str] = []
        for parent, folders, files in os.walk(self._folder, onerror=lambda e: self._fail(within(e.filename), e)):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in (name for name in folders if Path(parent, name).is_symlink()):
                self._skip(within(parent, name), "Links to folders are not followed.")
            for name in sorted(name for name in files if not name.startswith(".")):
                if (suffix := Path(name).suffix.lower()) not in SUFFIXES:
                    kind = f"of the kind {suffix}" if suffix else "without a suffix"
                    self._skip(within(parent, name), f"Files {kind} are not read.")
                elif name.startswith("~$"):
                    self._skip(within(parent, name), "Office keeps such a lock file while a document is open.")
                else:
                    found.append(within(parent, name))
        return found

    async def _update(self, name: str, old: _Stored) -> None:
        try:
            new = await asyncio.to_thread(self._read_if_changed, name, old)
        except Exception as error:
            return self._fail(name, error)
        if new is None:
            self._report.unchanged.append(name)
            return self._warn(name, old.warning)
        if new:
            await self._index.add(new)
        if gone := old.ids - {document.id for document in new}:
            await self._index.delete(gone)
        (self._report.indexed if new else self._report.empty).append(name)
        return self._warn(name, new[0].metadata.get("reading_warning", "") if new else "It holds no text.")

    def _read_if_changed(self, name: str, old: _Stored) -> list[Document] | None:
        """A file is one document, or one for each of its pages, sheets or slides."""
        path = self._folder / name
        if not path.is_file():  # Reading a pipe would never end.
            raise ValueError("It is neither a file nor a link to one.")
        if name != storable(name):
            raise ValueError("Its name is not valid UTF-8. Rename it.")
        check_size(path.stat().st_size, self._max_bytes, "Its size")
        data, suffix = path.read_bytes(), path.suffix.lower()
        digest = self._digest(data, suffix)
        if old.digests == {digest}:
            return None
        reading = read(data, suffix, self._max_bytes, self._process)
        check_size(sum(len(section.text) for section in reading.sections), self._max_bytes, "Its text")
        known = {"title": path.stem, **self._metadata, "folder": str(self._folder), "source": name, "digest": digest}
        warning = {"reading_warning": text} if (text := _warning(reading)) else {}
        documents: list[Document] = []
        for section in (section for section in reading.sections if section.text.strip()):
            id = str(path) + "".join(f"#{key}={storable(str(value))}" for key, value in section.place.items())
            documents.append(Document(id, section.text, {**known, **section.place, **({} if documents else warning)}))
        return documents

    def _digest(self, data: bytes, suffix: str) -> str:
        digest = sha256(data)
        digest.update(ascii(sorted(self._metadata.items())).encode())
        # Text with no table and no embedded file reads as it always did, and need not be embedded again.
        if suffix not in TEXT_SUFFIXES or any(sign in data for sign in (b"|", b"data:", b"\0")):
            digest.update(_READERS_VERSION)
        return digest.hexdigest()

    def _skip(self, name: str, reason: str) -> None:
        self._report.skipped.append(name)
        self._report.warnings[name] = reason

    def _warn(self, name: str, warning: str) -> None:
        if warning:
            self._report.warnings[name] = warning
            logger.warning("%s: %s", name, warning)

    def _fail(self, name: str, error: Exception) -> None:
        self._report.failed[name] = str(error) or type(error).__name__
        logger.warning("Could not read %s: %s", storable(name), self._report.failed[name])


def _warning(reading: Reading) -> str:
    blank = [place for section in reading.sections if not section.text.strip() for place in section.place.items()]
    if not blank:
        return " ".join(reading.warnings)
    kind, numbers = blank[0][0].capitalize(), ", ".join(str(number) for _, number in blank)
    subject = f"{kind}s {numbers} hold" if len(blank) > 1 else f"{kind} {numbers} holds"
    return " ".join([*reading.warnings, f"{subject} no text. Scans and pictures need OCR first."])
