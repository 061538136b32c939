"""Data, programs and models from outside the project. Their absence skips a test, except in CI, where it fails."""

import os
import shutil
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MODELS = tomllib.loads((ROOT / "scripts/models.toml").read_text())
SHARED = ROOT.parent / "shared"


def absent(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def shared(name):
    """The path of a file or folder of outside data."""
    if not (SHARED / name).exists():
        absent(f"../shared/{name} is absent")
    return SHARED / name


def shared_names(folder, pattern):
    """File names to parametrize with. With none, one stand-in name makes `shared` skip or fail the test."""
    return sorted(path.name for path in (SHARED / folder).glob(pattern)) or [pattern]


def program(name):
    return shutil.which(name) or absent(f"{name} is not on PATH")
