import os
from contextlib import ExitStack

import pytest

from tests.support.vendors import APIS, CLIENTS, Vendor

PREFIXES = ("OPENAI", "AZURE", "FOUNDRY", "ANTHROPIC", "GEMINI", "GOOGLE", "DEEPSEEK", "GROQ", "MISTRAL", "OLLAMA")


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith((*PREFIXES, "OPENROUTER"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(Vendor(name))


@pytest.fixture(params=CLIENTS)
def vendor(request, serve):
    return serve(request.param)


@pytest.fixture(params=APIS)
def vendor_or_preset(request, serve):
    return serve(request.param)
