import os
from contextlib import ExitStack

import pytest

from tests.support.vendors import APIS, CLIENTS, Vendor

PREFIXES = ("OPENAI", "AZURE", "FOUNDRY", "ANTHROPIC", "GEMINI", "GOOGLE", "DEEPSEEK", "GROQ", "MISTRAL", "OLLAMA")
PREFIXES += ("OPENROUTER", "AWS", "BEDROCK", "CLOUD_ML", "GCLOUD")


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(PREFIXES) and name != "AWS_EC2_METADATA_DISABLED"]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))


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
