"""`--documents`: indexes a folder, tells what was left out, and names the sources of an answer."""

from __future__ import annotations

import hashlib
from contextlib import AsyncExitStack
from pathlib import Path

import click
from rich.progress import MofNCompleteColumn, Progress

import agent_pipeline
from agent_pipeline import Citation, ContextProvider, Hit

from . import terminal

_MOST_NAMES = 5


async def retrieval_from(
    folder: Path, data_folder: Path, embedder: agent_pipeline.Embedder | None, resources: AsyncExitStack
) -> ContextProvider:
    key = hashlib.sha256(ascii((str(folder.resolve()), bool(embedder))).encode()).hexdigest()[:16]
    index = await resources.enter_async_context(agent_pipeline.SQLiteIndex(data_folder / f"index-{key}.db", embedder))
    rag = agent_pipeline.RagProvider(index)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=terminal.aside, transient=True, disable=not terminal.aside.is_terminal) as bar:
        task = bar.add_task("Indexing", total=None)
        # Files that fail or lack text are logged, and the command prints the log.
        report = await rag.add_folder(folder, progress=lambda n, total, _: bar.update(task, completed=n, total=total))
    _warn_of_skipped(report)
    if not (report.indexed or report.unchanged):
        raise click.UsageError(f"{folder} has no Markdown, text, HTML, PDF or office file that could be read.")
    others = {"removed": report.removed, "skipped": report.skipped, "empty": report.empty, "unreadable": report.failed}
    counts = "".join(f", {len(names)} {outcome}" for outcome, names in others.items() if names)
    terminal.note(f"Documents: {len(report.indexed)} indexed, {len(report.unchanged)} unchanged{counts}.")
    return rag


def _warn_of_skipped(report: agent_pipeline.FolderReport) -> None:
    """One line for each reason, so that a thousand photos do not fill the screen."""
    by_reason: dict[str, list[str]] = {}
    for name in report.skipped:
        by_reason.setdefault(report.warnings[name], []).append(name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        terminal.warn(f"Skipped {', '.join(names[:_MOST_NAMES])}{more}: {reason}")


def source_name(hit: Hit | Citation) -> str:
    if isinstance(hit, Citation):
        return f"{hit.title} <{hit.url}>" if hit.title and hit.url else hit.url or hit.title or "a document"
    places = [f" ({key} {hit.metadata[key]})" for key in ("page", "sheet", "slide") if key in hit.metadata]
    return str(hit.metadata.get("source", hit.document_id)) + "".join(places)
