"""Whatever we ship on top of the core, a user could have written. import-linter holds the order of the folders."""

import ast
import importlib
import importlib.util
import re
from collections import defaultdict

import pytest

from tests.support.outside import ROOT
from tests.test_public_api import MODULES

CORE = {"values", "handles", "tools", "contracts", "middleware", "telemetry", "sessions", "chat", "agents"}
PACKAGES = ("agent_pipeline", "openapi_plugins", "agent_providers", "agent_cli")
# These only export names.
FACADES = ("agent_pipeline/__init__.py", "agent_pipeline/kit/__init__.py", "agent_pipeline/errors.py")


def module_of(path):
    return path.relative_to(ROOT / "providers" if "providers" in path.parts[len(ROOT.parts) :] else ROOT).parts


def home(parts):
    """What may share private names: the core, a folder on top of it, or one of the other packages."""
    if parts[0] != "agent_pipeline":
        return parts[:1]
    return "core" if parts[1:2] and parts[1] in CORE else tuple(parts[:2])


FOLDERS = ("agent_pipeline", "openapi_plugins", "providers", "agent_cli", "samples")
FILES = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.py"))]
ON_TOP = [path for path in FILES if home(module_of(path)) != "core" and "/".join(module_of(path)) not in FACADES]


def private_uses(source, parts):
    tree = ast.parse(source)
    own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    own |= {
        n.attr for n in ast.walk(tree) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store) and is_self(n)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in CORE_ATTRIBUTES - own and not is_self(node):
            yield f"line {node.lineno}: .{node.attr}"
        imports = [(alias.name, None) for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
            imports = [(module, alias.name) for alias in node.names]
        for module, name in imports:
            steps = tuple(module.split("."))
            if steps[0] in PACKAGES and home(steps) != home(parts) and not is_public(module, name):
                yield f"line {node.lineno}: {module} {name or ''}"


def is_self(attribute):
    return isinstance(attribute.value, ast.Name) and attribute.value.id in ("self", "cls")


def is_public(module, name):
    if f"{module}.{name}" in MODULES:
        return True
    return module in MODULES and (name is None or name in importlib.import_module(module).__all__)


CORE_ATTRIBUTES = {
    name
    for path in FILES
    if home(module_of(path)) == "core"
    for name in re.findall(r"(?:self\.|def )(_[a-z]\w*)", path.read_text())
} - {"_make", "_replace", "_asdict"}  # These are public in a named tuple.


def test_nothing_on_top_of_the_core_uses_a_private_name():
    found = {str(path.relative_to(ROOT)): list(private_uses(path.read_text(), module_of(path))) for path in ON_TOP}
    assert {path: uses for path, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    "line",
    [
        "from agent_pipeline.sessions.journal import Journal",
        "from ..chat.turn import ToolTurn",
        "from agent_pipeline import sessions",
        "import agent_pipeline.values.parts",
        "ctx.run.session._log",
    ],
)
def test_the_check_finds_a_private_name(line):
    assert list(private_uses(line, ("agent_pipeline", "compaction", "provider.py")))


def test_each_class_name_has_one_meaning():
    places = defaultdict(list)
    for path in FILES:
        for name in (
            re.findall(r"^class ([A-Z]\w*)", path.read_text(), re.MULTILINE) if "samples" not in path.parts else ()
        ):
            places[name].append(str(path.relative_to(ROOT)))
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
