import json

import pytest

from agent_pipeline import Agent, Audio, File, Image, Message, ModelError
from agent_pipeline.kit import file_reference
from tests.support.model_server import Raw, failure
from tests.support.vendor_answers import Answer

PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(24))
PDF = File(b"%PDF-1.4\n", name="report.pdf")
WAV = Audio(b"RIFF\x24\0\0\0WAVEfmt " + bytes(20), name="memo.wav")
ZIP = File(b"PK\x03\x04" + bytes(30), name="all.zip")
PDF_URL = File.from_url("https://example.com/report.pdf")
IMAGE_URL = Image.from_url("https://example.com/photo?size=2")
PARTS = [PNG, PDF, WAV, ZIP, PDF_URL, IMAGE_URL]
CHAT, OTHERS = [PNG, PDF, WAV, IMAGE_URL], [PNG, PDF, PDF_URL, IMAGE_URL]
TAKES = {
    **dict.fromkeys(["openai-chat", "azure-chat", "openrouter"], CHAT),
    **dict.fromkeys(["openai-responses", "azure-responses", "anthropic"], OTHERS),
    **dict.fromkeys(["deepseek", "groq", "mistral"], (PNG, IMAGE_URL)),
    **dict.fromkeys(["gemini", "vertex-gemini"], (*OTHERS, WAV)),
    **dict.fromkeys(["bedrock", "vertex-claude"], (PNG, PDF)),
    "ollama": [PNG],
}


def has(vendor, part):
    return (part.url or part.base64) in vendor.sent


@pytest.mark.parametrize("part", PARTS, ids=repr)
async def test_new_input_is_sent_or_refused_before_anything_is_sent(vendor_or_preset, part):
    vendor = vendor_or_preset.script("ok")
    run = Agent(vendor.client()).run(["What is this?", part])
    if part in TAKES[vendor.name]:
        await run
        assert has(vendor, part)
    else:
        with pytest.raises(ModelError, match=f"cannot send {type(part).__name__} .*{part.media_type}"):
            await run
        assert vendor.requests == []


async def test_history_is_sent_or_named_in_a_note(vendor_or_preset):
    vendor = vendor_or_preset.script("ok")
    await Agent(vendor.client()).run([Message("user", PARTS), Message("assistant", "I see."), "And?"])
    assert [part for part in PARTS if has(vendor, part)] == [part for part in PARTS if part in TAKES[vendor.name]]
    assert "[File all.zip (application/zip) is left out" in vendor.sent


async def test_results_are_sent_moved_or_named_in_a_note(vendor_or_preset):
    def fetch() -> list:
        return ["Found these.", *PARTS]

    vendor = vendor_or_preset.script(Answer(calls=[("a", "fetch", {}), ("b", "fetch", {})]), "ok")
    await Agent(vendor.client(), tools=[fetch]).run("hi")
    assert [part for part in PARTS if has(vendor, part)] == [part for part in PARTS if part in TAKES[vendor.name]]
    assert vendor.sent.count("Found these.") == vendor.sent.count("all.zip") == 2


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.json", "a.py", "a.toml", "a.rb", "a.eml", "Makefile"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
async def test_a_text_file_goes_as_text(serve, tmp_path, name, encoding):
    (tmp_path / name).write_text("Größe;3", encoding=encoding)
    vendor = serve("deepseek").script("ok")
    await Agent(vendor.client()).run(File.from_path(tmp_path / name))
    assert vendor.sent_messages[0]["content"].splitlines()[1] == "Größe;3"
    assert name in vendor.sent


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (File("Größe".encode("utf-16"), name="a.txt"), "UTF-8"),
        (File("Größe".encode("cp1252"), name="a.csv"), "UTF-8"),
        (Image(b"", name="a.png"), "empty"),
        (Image(bytes(8 * 2**20), "image/png"), "at most 7.5 MB"),
        (Image.from_url("file:///tmp/a.png"), "from_path"),
        (Audio.from_url("https://user:secret@example.com/a.mp3?token=secret"), "example.com/a.mp3"),
    ],
)
async def test_a_refusal_names_its_cause(serve, part, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        await Agent(serve("anthropic").client()).run(part)
    assert "secret" not in str(caught.value)


async def test_a_system_message_loses_none_of_its_parts(vendor):
    system = Message("system", ["Follow these.", File(b"No refunds.", name="policy.txt"), PNG])
    await Agent(vendor.script("ok").client()).run([system, "hi"])
    assert all(words in vendor.sent for words in ("Follow these.", "No refunds.", PNG.base64))


async def test_the_media_type_decides_not_the_class(serve):
    vendor = serve("anthropic").script("ok")
    await Agent(vendor.client()).run(File(b"jpeg", "Image/JPG; q=1"))
    source = {"type": "base64", "media_type": "image/jpeg", "data": "anBlZw=="}
    assert vendor.sent_messages[0]["content"] == [{"type": "image", "source": source}]


async def test_old_media_that_the_service_refuses_are_left_out_but_new_ones_never(vendor):
    refusal = failure(400, "Error while downloading the image.")
    agent = Agent(vendor.script("A cat.", refusal, "ok", refusal, refusal).client())
    old = IMAGE_URL if IMAGE_URL in TAKES[vendor.name] else Image(b"jpeg", "image/jpeg")
    await agent.run(old, session="s")
    assert (await agent.run("Its colour?", session="s")).text == "ok"
    assert not has(vendor, old)
    with pytest.raises(ModelError, match="downloading"):
        await agent.run(PNG, session="s")
    assert has(vendor, PNG)


async def test_a_complaint_that_names_a_tool_costs_no_media(serve):
    def get_image() -> Image:
        return PNG

    vendor = serve("groq").script(Answer(calls=[("a", "get_image", {})]), failure(400, "Bad call of 'get_image'"), "ok")
    with pytest.raises(ModelError, match="Bad call"):
        await Agent(vendor.client(), tools=[get_image]).run("hi")


DRAWN = {
    "gemini": {"candidates": [{"content": {"parts": [{"inlineData": {"mimeType": "image/png", "data": PNG.base64}}]}}]},
    "openai-responses": {"output": [{"type": "image_generation_call", "id": "ig_1", "result": PNG.base64}]},
    "openrouter": {
        "choices": [{"message": {"images": [{"image_url": {"url": f"data:image/png;base64,{PNG.base64}"}}]}}]
    },
}


@pytest.mark.parametrize("api", DRAWN)
async def test_an_image_that_a_model_makes_is_kept(serve, api):
    agent = Agent(serve(api).script(Raw([json.dumps(DRAWN[api]).encode()]), "ok").client())
    assert (await agent.run("Draw.", session="s")).messages[0].parts == (PNG,)
    assert (await agent.run("Thanks.", session="s")).text == "ok"


async def test_a_file_for_a_tool_need_not_be_one_that_the_model_reads(vendor_or_preset):
    got = []

    def upload(file: File):
        got.append(file)

    vendor = vendor_or_preset.script(Answer(calls=[("a", "upload", {"file": file_reference(ZIP)})]), "ok")
    await Agent(vendor.client(), tools=[upload]).run(["Upload this.", ZIP])
    assert got == [ZIP]
    assert f"to a tool as {file_reference(ZIP)}" in vendor.sent
    assert not has(vendor, ZIP)
