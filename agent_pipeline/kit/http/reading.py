"""Reads a response's body up to a limit on its size after decompression.

httpx decompresses each chunk whole, and a chunk of one kilobyte that was compressed twice can hold a gigabyte. So the
raw bytes are decompressed here, a piece at a time.
"""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeAlias

import httpx

if TYPE_CHECKING:
    from .origin import DirectResponse

AnyResponse: TypeAlias = "httpx.Response | DirectResponse"
"""What `ConnectionPool.send` or `send_directly` gives."""
ACCEPTED_ENCODINGS = "gzip, deflate"
_PIECE = 64 * 1024
_MOST_ENCODINGS = 5
_MOST_GZIP_MEMBERS = 100_000
_GZIP_START = b"\x1f\x8b"


class BodyTooLargeError(httpx.DecodingError):
    """A response's body is over the limit that it was read with."""

    def __init__(self, limit: int) -> None:
        size = f"{limit / 2**20:g} MB" if limit >= 2**20 else f"{limit} bytes"
        super().__init__(f"the body is larger than the limit of {size}")


async def read_body(response: AnyResponse, limit: int) -> tuple[bytes, bool]:
    """The first `limit` bytes of the body after decompression, and whether they are all of it."""
    if not isinstance(response, httpx.Response) and (body := await response.plain_body_if_here()) is not None:
        return body[:limit], len(body) <= limit
    pieces = []
    try:
        async for piece in iter_body(response, limit):
            pieces.append(piece)
    except BodyTooLargeError:
        return b"".join(pieces), False
    return b"".join(pieces), True


async def iter_body(response: AnyResponse, limit: int) -> AsyncGenerator[bytes]:
    """The body after decompression, as it arrives. The caller closes the response.

    Raises:
        BodyTooLargeError: After `limit` bytes were given, if there are more.
        httpx.DecodingError: If the body is damaged, or compressed with neither gzip nor deflate.
    """
    layers: list[_Decompressor] = []
    if isinstance(response, httpx.Response) and response.is_stream_consumed:  # An event hook has read it.
        chunks = response.aiter_bytes()
    else:
        if encoding := response.headers.get("content-encoding"):
            layers = _layers(encoding, limit)
        chunks = response.aiter_raw()
    assert isinstance(chunks, AsyncGenerator)
    room = limit
    async with aclosing(chunks):
        async for chunk in chunks:
            for index, piece in enumerate(_decompressed(chunk, layers) if layers else (chunk,)):
                if len(piece) > room:
                    yield piece[:room]
                    raise BodyTooLargeError(limit)
                room -= len(piece)
                if piece:
                    yield piece
                if index:  # A chunk that expands to many pieces must not hold up the event loop.
                    await asyncio.sleep(0)


def _layers(encoding: str, limit: int) -> list[_Decompressor]:
    """The outermost comes first. Like browsers, this ignores names that are no compression, such as `utf-8`."""
    names = [name.strip().lower() for name in encoding.split(",")]
    if unasked := {"br", "zstd"}.intersection(names):
        raise httpx.DecodingError(f"the body is compressed with {min(unasked)}, and only gzip and deflate are read")
    names = [name for name in reversed(names) if name in ("gzip", "x-gzip", "deflate")]
    if len(names) > _MOST_ENCODINGS:
        raise httpx.DecodingError(f"the body is compressed more than {_MOST_ENCODINGS} times")
    return [_Decompressor(limit, is_gzip=name != "deflate") for name in names]


def _decompressed(data: bytes, layers: list[_Decompressor]) -> Iterator[bytes]:
    for piece in layers[0].feed(data):
        yield from _decompressed(piece, layers[1:]) if piece and layers[1:] else (piece,)


class _Decompressor:
    """Undoes one content encoding."""

    def __init__(self, limit: int, *, is_gzip: bool) -> None:
        self._limit = limit
        self._is_gzip = is_gzip
        self._stream: zlib._Decompress | None = None
        self._waiting = b""
        self._taken = 0
        self._members = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._taken += len(data)
        if self._taken > 2 * self._limit + _PIECE:  # Endless input may also decompress to nothing.
            raise BodyTooLargeError(self._limit)
        data, self._waiting = self._waiting + data, b""
        is_full = False
        while data or is_full:
            if self._stream is None or self._stream.eof:
                if len(data) < len(_GZIP_START) or (self._stream and not data.startswith(_GZIP_START)):
                    self._waiting = data[:2]  # Either too little to tell the format, or padding after the end.
                    return
                self._stream = self._begin(data)
            try:
                piece = self._stream.decompress(data, _PIECE)
            except zlib.error as error:
                raise httpx.DecodingError(f"the compressed body is damaged ({error})") from None
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            is_full = len(piece) == _PIECE
            yield piece

    def _begin(self, data: bytes) -> zlib._Decompress:
        self._members += 1
        if self._members > _MOST_GZIP_MEMBERS:
            raise BodyTooLargeError(self._limit)
        if self._is_gzip:
            return zlib.decompressobj(zlib.MAX_WBITS | 16)
        # "deflate" should have zlib's header (RFC 1950), but some servers leave it out.
        has_header = data[0] & 0x0F == zlib.DEFLATED and int.from_bytes(data[:2]) % 31 == 0
        return zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
