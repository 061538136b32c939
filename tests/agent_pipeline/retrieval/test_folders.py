"""A folder over time, and the passages that its tables give."""

import asyncio
import os
import random
import signal
from hashlib import sha256
from pathlib import Path

import pytest

from agent_pipeline import Agent, Document, RagProvider
from agent_pipeline.testing import ScriptedClient
from tests.support import office_files as make
from tests.support.processes import children, on_linux
from tests.support.retrieval import WordEmbedder, pdf


def converters():
    """The processes that this one has started to read files."""
    return [int(child) for child in children() if b"readers.process" in Path(f"/proc/{child}/cmdline").read_bytes()]


async def passages(open_index, text):
    await open_index(embedder := WordEmbedder(dimensions=2)).add([Document("a", text)])
    return embedder.texts


@pytest.mark.parametrize("open_index", ["sqlite"], indirect=True)
@pytest.mark.parametrize("seed", range(12))
async def test_each_row_of_a_table_is_whole_and_under_its_header(open_index, seed):
    chance, tables, blocks = random.Random(seed), {}, []
    for table in range(3):
        width, edge = chance.randint(2, 6), chance.choice(["|", ""])
        lines = [[f"h{table}c{x}" for x in range(width)], [":---"] * width]
        lines += [[f"t{table}r{y}" * chance.randint(1, 20)] * width for y in range(chance.choice([1, 5, 60]))]
        header, rule, *rows = [f"{edge} {' | '.join(cells)} {edge}".strip() for cells in lines]
        tables[f"Table {table}\n\n{header}\n{rule}\n"] = rows
        blocks += [f"prose{table} " * chance.choice([1, 400]), f"Table {table}", "\n".join([header, rule, *rows])]
    texts = await passages(open_index, "\n\n".join(blocks) + "\n\nThe end.")
    assert max(map(len, texts)) <= 1600
    assert {word for text in texts for word in text.split()} >= {"prose0", "prose1", "prose2", "end."}
    for head, rows in tables.items():
        assert [line for text in texts for line in text.partition(head)[2].split("\n") if line in rows] == rows


@pytest.mark.parametrize("open_index", ["sqlite"], indirect=True)
async def test_a_row_too_wide_for_a_passage_names_its_columns(open_index):
    lines = [[f"column{x}" for x in range(300)], ["---"] * 300, ["Anna", *map(str, range(1, 300))]]
    texts = await passages(open_index, "\n".join(f"| {' | '.join(cells)} |" for cells in lines))
    [found] = [text for text in texts if "column299: 299" in text]
    assert (found.startswith("column0: Anna\n"), max(map(len, texts)) <= 1600) == (True, True)


async def test_the_model_is_told_the_page_sheet_and_slide(index, tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("Trout", "Otters swim"))
    make.workbook(Fish=[["Trout"]], Otters=[["Count"], [7]]).save(tmp_path / "b.xlsx")
    make.slides("Trout", "Pike", "Otters dive").save(tmp_path / "c.pptx")
    await (rag := RagProvider(index)).add_folder(tmp_path)
    await Agent(client := ScriptedClient("Ok."), context_providers=[rag]).run("otters")
    assert {line for line in client.requests[0].messages[0].text.split("\n") if line.startswith("<passage")} == {
        '<passage source="a.pdf" title="a" page="2">',
        '<passage source="b.xlsx" title="b" sheet="Otters">',
        '<passage source="c.pptx" title="c" slide="3">',
    }


async def test_a_hyphen_that_a_line_end_took_is_still_found(index):
    await index.add([Document("a", "The selfemployed get none.")])
    assert len(await index.search("self-employed")) == 1


async def test_files_that_the_release_read_otherwise_are_indexed_again(open_index, tmp_path):
    (folder := tmp_path.resolve() / "docs").mkdir()
    files = {"a.md": "Otters", "b.html": "10<sup>3</sup>", "c.md": "![](data:image/png;base64,AAAA)"}
    index = open_index()
    for name, text in files.items():
        (folder / name).write_text(text)
        known = {"folder": str(folder), "source": name, "digest": sha256(f"{text}[]".encode()).hexdigest()}
        await index.add([Document(str(folder / name), text.replace("<sup>", "").replace("</sup>", ""), known)])
    report = await RagProvider(index).add_folder(folder)
    assert (report.unchanged, report.indexed) == (["a.md"], ["b.html", "c.md"])
    assert [document.text for document in await index.documents()] == ["Otters", "10^3", "![]()"]
    assert (await RagProvider(index).add_folder(folder)).unchanged == list(files)


async def test_warnings_hold_until_the_file_changes_and_an_emptied_file_leaves_the_index(index, tmp_path, caplog):
    (tmp_path / "a.pdf").write_bytes(pdf("Trout", ""))
    (tmp_path / "b.md").write_text("Otters")
    (tmp_path / "link").symlink_to(tmp_path.parent)
    await (rag := RagProvider(index)).add_folder(tmp_path)
    (tmp_path / "b.md").write_text(" \n")
    report = await rag.add_folder(tmp_path)
    assert (report.unchanged, report.empty, report.skipped) == (["a.pdf"], ["b.md"], ["link"])
    assert (set(report.warnings), caplog.text.count("a.pdf: Page 2 holds no text")) == ({"a.pdf", "b.md", "link"}, 2)
    assert [document.text for document in await index.documents()] == ["Trout"]


@on_linux
async def test_a_crash_of_the_converter_fails_one_file(index, tmp_path):
    def crash(done, total, name):
        if done == 1:
            os.kill(*converters(), signal.SIGKILL)

    for name in "abc":
        (tmp_path / f"{name}.html").write_text(name)
    report = await RagProvider(index).add_folder(tmp_path, progress=crash)
    assert (report.indexed, "crashed" in report.failed["b.html"], converters()) == (["a.html", "c.html"], True, [])


@on_linux
async def test_cancelling_stops_the_converter(index, tmp_path):
    (tmp_path / "long.html").write_text("<p>a" * 1_000_000)
    adding = asyncio.create_task(RagProvider(index).add_folder(tmp_path))
    while not converters():
        await asyncio.sleep(0.01)
    adding.cancel()
    with pytest.raises(asyncio.CancelledError):
        await adding
    assert (converters(), await index.documents()) == ([], [])
