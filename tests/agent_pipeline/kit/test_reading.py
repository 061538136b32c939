import gzip
import random
import tracemalloc
import zlib
from functools import reduce

import httpx
import pytest

from agent_pipeline.kit.http import BodyTooLargeError, iter_body, read_body
from tests.support.programs import run_python

COMPRESS = [
    ("gzip", gzip.compress),
    ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]) + bytes(5)),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("identity", bytes),
    ("utf-8", bytes),
]


def response(data, encoding, size=16_384):
    async def chunks():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    return httpx.Response(200, headers={"content-encoding": encoding}, content=chunks())


async def test_any_stack_of_encodings_is_read_up_to_the_limit():
    choose = random.Random(2)
    for _ in range(150):
        body = choose.randbytes(choose.choice([0, 1, 300])) + bytes(choose.choice([0, 65_536, 200_000]))
        layers = choose.choices(COMPRESS, k=choose.randint(0, 3))
        data = reduce(lambda data, layer: layer[1](data), layers, body)
        limit = choose.choice([len(body), len(body) + 1, max(len(body) - 1, 0), len(body) // 2])
        sent = response(data, ", ".join(name for name, _ in layers), choose.choice([1, 7, 999]) + len(data) // 1000)
        assert await read_body(sent, limit) == (body[:limit], limit >= len(body))


@pytest.mark.parametrize("times", [1, 2, 3])
async def test_a_bomb_is_refused_in_little_memory(times):
    bomb = gzip.compress(bytes(2**24)) * 64
    for _ in range(times - 1):
        bomb = gzip.compress(bomb)
    tracemalloc.start()
    try:
        with pytest.raises(BodyTooLargeError, match="limit of 8 MB"):
            async for _ in iter_body(response(bomb, ", ".join(["gzip"] * times)), 2**23):
                pass
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


async def test_endless_input_that_gives_nothing_is_refused():
    empty_blocks = gzip.compress(b"\0\0\0\xff\xff" * 10**6)
    assert await read_body(response(empty_blocks, "deflate, gzip"), 1000) == (b"", False)


@pytest.mark.parametrize(("encoding", "words"), [("gzip", "damaged"), ("br", "with br"), ("gzip," * 6, "5 times")])
async def test_a_body_that_cannot_be_read_names_the_cause(encoding, words):
    with pytest.raises(httpx.DecodingError, match=words):
        await read_body(response(b"not compressed", encoding), 1000)


async def test_a_body_that_a_hook_has_read_is_not_decompressed_twice():
    await (read := response(gzip.compress(b"hello"), "gzip")).aread()
    assert await read_body(read, 4) == (b"hell", False)


def test_the_command_of_httpx_still_works():
    program = "import agent_providers.openai, click, httpx; assert isinstance(httpx.main, click.Command); httpx.main()"
    assert "HTTPX" in run_python("-c", program, "--help")
