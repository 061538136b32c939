from tests.support.model_server import call, failure
from tests.support.outside import MODELS
from tests.support.programs import run_sample


def test_swap_model(model, serve):
    model.script(call("get_weather", city="Oslo"), "Sunny.")
    claude = serve("anthropic").script("No coat.")
    output = run_sample(
        "swap_model.py", "openai:gpt-4o", "anthropic:claude", model=model, ANTHROPIC_BASE_URL=claude.url
    )
    assert output.splitlines() == ["openai:gpt-4o: Sunny.", "anthropic:claude: No coat."]
    assert "21 degrees" in claude.sent


def test_images(model, tmp_path):
    (tmp_path / "photo").write_bytes(b"GIF89a")
    assert run_sample("images.py", tmp_path / "photo", model=model.script("A cat.")) == "A cat.\n"
    assert model.requests[0]["messages"][0]["content"][1]["image_url"]["url"] == "data:image/gif;base64,R0lGODlh"


def test_fallback(model):
    assert run_sample("fallback.py", model=model.script(failure(503), "Pharos.")) == "Pharos.\n"
    assert [request["model"] for request in model.requests] == [
        MODELS["openai-chat-completions"],
        MODELS["openai-small"],
    ]


def test_new_vendor():
    assert run_sample("new_vendor.py") == "PIECES OF EIGHT\n"
