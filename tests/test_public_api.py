"""Each line of public_api.txt is a promise. After adding to the API, run `python -m tests.test_public_api`."""

import importlib
import re
from pathlib import Path

import click
import griffe
import pytest

from agent_cli.main import program
from tests.support.outside import ROOT
from tests.support.programs import run_python

LISTING = Path(__file__).with_name("public_api.txt")
PROVIDERS = "a2a anthropic azure code copilot copilot_studio gemini local mcp openai postgres temporal web"
PROVIDERS += " bedrock vertex"
MODULES = ["agent_pipeline", "agent_pipeline.testing", "openapi_plugins"]
MODULES += [f"agent_pipeline.{name}" for name in ("kit", "kit.http", "kit.vendor", "kit.vendor.json_schemas", "stores")]
MODULES += ["agent_pipeline.retrieval.sql", "agent_pipeline.retrieval.text"]
MODULES += [f"agent_providers.{name}" for name in PROVIDERS.split()]
PROTOCOL_METHODS = {"__init__", "__call__", "__aenter__", "__aiter__", "__anext__", "__add__"}


def describe(path, item, private_classes):
    if item.is_class:
        # A private base class is no promise.
        bases = [str(base) for base in item.bases if re.match(r"\w+", str(base))[0] not in private_classes]
        yield f"{path}({', '.join(bases)})"
        for name, member in sorted(item.all_members.items()):
            if not name.startswith("_") or name in PROTOCOL_METHODS:
                yield from describe(f"{path}.{name}", member, private_classes)
    elif item.is_function:
        for form in item.overloads or [item]:
            signature = form.signature(return_type=True, name=path)
            yield f"{signature}  # async" if "async" in form.labels else signature
    else:
        yield f"{path}: {item.annotation}" if item.annotation else path


def describe_command(path, command):
    yield path
    for parameter in command.params:
        yield f"{path} {' '.join(parameter.opts) if isinstance(parameter, click.Option) else parameter.name.upper()}"
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from describe_command(f"{path} {name}", inner)


def public_api():
    loader = griffe.GriffeLoader(search_paths=[ROOT, ROOT / "providers"], extensions=griffe.load_extensions())
    for package in ("agent_pipeline", "openapi_plugins", "agent_providers"):
        loader.load(package)
    exported = {export for name in MODULES for export in loader.modules_collection[name].exports}
    sources = [
        path for folder in ("agent_pipeline", "openapi_plugins", "providers") for path in (ROOT / folder).rglob("*.py")
    ]
    private_classes = {
        name for path in sources for name in re.findall(r"^class (\w+)", path.read_text(), re.M)
    } - exported
    for name in MODULES:
        module = loader.modules_collection[name]
        for export in sorted(module.exports):
            yield from describe(f"{name}.{export}", module[export], private_classes)
    yield from describe_command("agent-pipeline", program)


def test_the_public_api_is_that_of_the_listing():
    listed, actual = set(LISTING.read_text().splitlines()), set(public_api())
    assert sorted(listed - actual) == [], "These were promised. Programs that use them would break."
    assert sorted(actual - listed) == [], "These are new. If they are meant to be public, update the listing."


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_exists_and_is_in_the_reference(name):
    module = importlib.import_module(name)
    assert all(hasattr(module, export) for export in module.__all__)
    links = re.findall(r"\((reference/\S+)\)", (ROOT / "docs/reference.md").read_text())
    pages = [page for link in links if f"::: {name}\n" in (page := (ROOT / "docs" / link).read_text())]
    assert pages, f"Add docs/reference/{name}.md, and link to it from docs/reference.md."
    if len(pages) > 1:
        listed = re.findall(r"^ +- (\w+)$", "".join(pages), re.MULTILINE)
        assert sorted(listed) == sorted(module.__all__), "List each name on one page of docs/reference/."


def test_importing_the_library_loads_nothing_heavy():
    modules = run_python(
        "-c", "import sys, agent_pipeline, openapi_plugins, agent_providers.openai; print(*sys.modules)"
    )
    assert not set(modules.split()) & {"aiohttp", "jsonschema", "numpy", "pydantic", "sqlite3", "click", "rich"}


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in public_api()))
