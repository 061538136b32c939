import base64
import html
import json
import random
import traceback
from urllib.parse import quote, quote_plus

import pytest

from agent_pipeline import ModelError
from agent_pipeline.kit import Secrets

ENCODINGS = {
    "plain": str,
    "url": lambda text: quote(text, safe=""),
    "path": quote,
    "form": quote_plus,
    "url twice": lambda text: quote(quote(text, safe=""), safe=""),
    "url in lower case": lambda text: "".join(c if c.isalnum() and c.isascii() else quote(c).lower() for c in text),
    "json": lambda text: json.dumps(text)[1:-1],
    "json twice": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "json of PHP": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "json of Go": lambda text: json.dumps(text)[1:-1].replace("&", "\\u0026").replace("<", "\\u003c"),
    "repr": lambda text: repr(text)[1:-1],
    "html": html.escape,
    "html twice": lambda text: html.escape(html.escape(text)),
    "html by number": lambda text: "".join(c if c.isalnum() and c.isascii() else f"&#{ord(c)};" for c in text),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_secret_is_masked_in_any_encoding(encode):
    choose = random.Random(1)
    for _ in range(15):
        secret = "K" + "".join(choose.choices("abXY09+/=&<>\"' %\\-_.é😀", k=choose.randint(8, 20))) + "k"
        assert Secrets([secret]).masked(f"Bad key {encode(secret)}!") == "Bad key [secret]!", secret


@pytest.mark.parametrize("user", ["", "a", "ab"])
def test_a_secret_is_masked_inside_base64(user):
    encoded = base64.b64encode(f"{user}:correct-horse-battery".encode()).decode()
    before, after = Secrets(["correct-horse-battery"]).masked(encoded).split("[secret]")
    assert len(before) <= 4
    assert len(after.rstrip("=")) <= 1


def test_the_cut_comes_after_the_masking():
    assert Secrets(["sk-0123456789"], mask="***").masked("Key: sk-0123456789 is bad", 11) == "Key: *** is"


def test_a_short_secret_is_masked_only_as_a_word_and_a_longer_one_first():
    secrets = Secrets(["pin", "", "0123456789", "0123456789-and-more"])
    assert secrets.masked("pin, spinning, 0123456789-and-more") == "[secret], spinning, [secret]"


def test_secrets_are_taken_from_urls_and_headers():
    secrets = Secrets()
    secrets.add_url("https://me:pass%40word1@host/v1?api-version=2026-01-01&code=abc+def%2Fghi&alt=sse")
    secrets.add_headers({"Authorization": "Bearer 0123456789", "Cookie": "a=b; id=cookie-value", "X-Team": "lighting"})
    text = "pass@word1 2026-01-01 abc+def/ghi sse Bearer 0123456789 cookie-value lighting"
    assert secrets.masked(text) == "[secret] 2026-01-01 [secret] sse Bearer [secret] [secret] lighting"


def test_a_traceback_shows_no_secret():
    key = "sk-0123456789"
    with pytest.raises(ModelError, match=r"Refused \[secret\]") as caught, Secrets([key]).out_of_errors():
        raise ModelError(f"Refused {key}") from ValueError(key)
    assert key not in "".join(traceback.format_exception(caught.value))
