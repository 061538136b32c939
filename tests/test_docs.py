"""The Python examples of each page run in order, as one program, in a folder with a copy of `samples/`.

A block that cannot run offline has `<!-- not run: the reason -->` on the line before it, and is only compiled.
A block of text with the title "Output" must be what the examples print.
"""

import ast
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.outside import ROOT
from tests.support.programs import run_python
from tests.support.tutorial import follow_tutorial

BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r'^```text title="Output"\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]) if BLOCK.search(page.read_text())]
RUNNER = """
import ast, asyncio, inspect
code = compile(open("page.py", encoding="utf-8").read(), "page.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
result = eval(code, globals())
if inspect.iscoroutine(result):
    asyncio.run(result)
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_run(page, model, tmp_path):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    for _, code in blocks:
        compile(code, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    (tmp_path / "page.py").write_text("\n".join(code for skipped, code in blocks if not skipped), encoding="utf-8")
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    model.always = "Hello from the model."
    printed = run_python("-c", RUNNER, model=model, cwd=tmp_path)
    for output in OUTPUT.findall(page.read_text(encoding="utf-8")):
        assert output in printed


async def test_the_tutorial_prints_what_it_shows(model, tmp_path):
    await follow_tutorial(Path(sys.executable).parent, tmp_path, model)


def test_the_readme_lists_every_page_of_the_manual():
    pages = re.findall(r"[\w-]+\.md$", (ROOT / "mkdocs.yml").read_text().partition("\nnav:")[2], re.MULTILINE)
    table = (ROOT / "README.md").read_text(encoding="utf-8").partition("## The manual")[2]
    assert pages
    assert [page for page in pages if f"(docs/{page})" not in table] == []


def test_troubleshooting_quotes_messages_that_exist():
    packages = "agent_cli", "agent_pipeline", "openapi_plugins", "providers"
    trees = [ast.parse(file.read_bytes()) for package in packages for file in (ROOT / package).rglob("*.py")]
    messages = [
        ast.unparse(node) if isinstance(node, ast.JoinedStr) else str(node.value)
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.JoinedStr | ast.Constant)
    ]
    quotes = re.findall(r"^### `(.+)`$", (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert quotes
    for quote in quotes:
        pattern = re.compile(".*".join(re.escape(piece.strip()) for piece in quote.split("...") if piece))
        assert any(map(pattern.search, messages)), quote
