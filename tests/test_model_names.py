"""Examples name only the models of scripts/models.toml, and those are current by their vendors' SDKs."""

import inspect
import re
import shutil
import subprocess
import tomllib

from tests.support.outside import MODELS, ROOT

NAME = r"(?:gpt|claude|gemini|text-embedding)-(?:[a-z]+-)?\d(?:[.-]?\w)*"


def named_in(root, *patterns):
    files = [file for pattern in patterns for file in root.glob(pattern) if file.is_file()]
    texts = {file.relative_to(root).as_posix(): file.read_text(encoding="utf-8") for file in files}
    return {(file, name) for file, text in texts.items() for name in re.findall(NAME, text)}


def test_examples_name_only_the_listed_models():
    named = named_in(ROOT, "README.md", "docs/**/*.md", "samples/**/*.py", "scripts/*", "agent_cli/**/*.py")
    assert ("README.md", MODELS["openai"]) in named
    assert {(file, name) for file, name in named if name not in MODELS.values()} == set()


def test_the_listed_models_are_known_to_the_sdks_and_not_due_to_shut_down():
    from anthropic.types import model
    from google.genai._gaos.types.interactions import model as gemini_model
    from openai.types import embedding_model
    from openai.types.shared import chat_model

    source = "".join(map(inspect.getsource, [chat_model, embedding_model, model, gemini_model]))
    for name in MODELS.values():
        assert f'"{name}"' in source
        assert f'"{name}": Announced shutdown' not in source


def test_one_command_renames_a_model(tmp_path):
    for folder in ("scripts", "samples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    old = MODELS["openai"]
    (tmp_path / "README.md").write_text(f"Use {old}. Not {old}-mini.")
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "scripts/rename-model", old, "gpt-99"], check=True)
    assert (tmp_path / "README.md").read_text() == f"Use gpt-99. Not {old}-mini."
    listed = tomllib.loads((tmp_path / "scripts/models.toml").read_text())
    assert listed == MODELS | {"openai": "gpt-99"}
    assert {name for _, name in named_in(tmp_path, "samples/**/*.py")} <= set(listed.values())
