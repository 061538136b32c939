"""Piped text, attached files and model options."""

import base64
import subprocess

import pytest

CHAT = ("chat", "-m", "openai:test")
PNG = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + bytes(17)
LETTER = "Sehr geehrte Frau Müller,\r\ndie Größe der Tür beträgt zwei Meter. Schöne Grüße aus Köln, für 5 €."


@pytest.fixture
def start(command, environment, model):
    """Starts a chat whose standard input is a pipe that the test holds."""
    model.always = "ok"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return lambda *arguments: subprocess.Popen([command, *CHAT, *arguments], env=environment, **pipes)


def sent(model):
    return model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("piped", "text"),
    [
        (b"  line 1\nline 2\n" * 20_000, ("  line 1\nline 2\n" * 20_000).rstrip()),
        (b"\x1b[31mFAILED\x1b[0m\n", "\x1b[31mFAILED\x1b[0m"),
        (LETTER.encode("utf-16"), LETTER),
        (LETTER.encode("cp1252"), LETTER),
    ],
    ids=["long", "colours", "PowerShell", "Windows"],
)
def test_the_model_gets_the_piped_text_and_the_prompt(start, model, piped, text):
    assert start("Summarise").communicate(piped)[0] == b"ok\n"
    assert sent(model) == f"{text}\n\nSummarise"


def test_a_piped_picture_is_attached(start, model):
    start("What is this?").communicate(PNG)
    picture, question = sent(model)
    assert picture["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert question["text"] == "What is this?"


def test_standard_input_that_stays_open_is_waited_for_only_on_request(start, model):
    with start("Late", "-a", "-") as patient, start("Silent") as silent, start("Unfinished") as unfinished:
        unfinished.stdin.write(b"so far")
        unfinished.stdin.flush()
        assert (silent.wait(60), unfinished.wait(60), patient.poll()) == (0, 0, None)
        assert b"only the prompt" in silent.stderr.read()
        assert b"the 6 bytes that came" in unfinished.stderr.read()
        assert {request["messages"][0]["content"] for request in model.requests} == {"Silent", "so far\n\nUnfinished"}
        patient.communicate(b"at last")
    assert "at last" in str(sent(model))


@pytest.mark.parametrize(
    ("arguments", "status", "words"), [(["Hi"], 0, "ok"), (["-"], 2, "holds no text"), ([], 0, "")]
)
def test_closed_standard_input_counts_as_empty(command, environment, model, arguments, status, words):
    model.always = "ok"
    closed = ["sh", "-c", '"$@" <&-', "sh", command, *CHAT, *arguments]
    done = subprocess.run(closed, env=environment, capture_output=True, text=True)
    assert (done.returncode, words in done.stdout + done.stderr) == (status, True), done.stderr


def test_too_much_input_is_refused(start, model):
    process = start("Summarise")
    assert b"more than 100 MB" in process.communicate(b"y\n" * 53_000_000)[1]
    assert (process.returncode, model.requests) == (2, [])


def test_files_are_attached_by_what_they_hold(cli, model, tmp_path):
    files = {"photo": PNG, "a.pdf": b"%PDF-1.4\n", "app.ts": b"let n = 1", "brief.txt": LETTER.encode("utf-16")}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    model.script("ok")
    cli(*CHAT, "Compare", *(f"-a{name}" for name in files), "--attach", f"{model.url}/cat.png")
    photo, pdf, code, letter, link, prompt = sent(model)
    assert photo["image_url"]["url"].startswith("data:image/png;base64,")
    assert (pdf["file"]["filename"], link["image_url"]["url"]) == ("a.pdf", f"{model.url}/cat.png")
    assert ("let n = 1" in code["text"], LETTER in letter["text"], prompt["text"]) == (True, True, "Compare")


def test_options_reach_the_model(cli, model):
    model.script("ok")
    options = ["-o", "temperature", "0.2", "-o", "max_tokens=9", "--option", "stop", '["a=b"]', "-o", "temprature", "1"]
    done = cli(*CHAT, *options, "-s", "Be brief.", "x=1?")
    [request] = model.requests
    assert (request["temperature"], request["max_completion_tokens"], request["stop"]) == (0.2, 9, ["a=b"])
    assert [message["content"] for message in request["messages"]] == ["Be brief.", "x=1?"]
    assert "Did you mean temperature?" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["hi", "-a", "missing.png"], "missing.png cannot be attached"),
        (["hi", "-a", "."], "--documents"),
        (["-", "-a", "-"], "only once"),
        (["-"], "The prompt is empty"),
        (["hi", "-o", "temperature", "warm"], "-o temperature: 'warm'"),
        (["hi", "-c"], "no conversation yet"),
        (["hi", "-c", "--no-save"], "--no-save"),
    ],
)
def test_a_mistake_is_one_line_and_nothing_is_sent(cli, model, arguments, complaint):
    [line] = cli(*CHAT, *arguments, status=2).stderr.splitlines()
    assert (complaint in line, model.requests) == (True, []), line
