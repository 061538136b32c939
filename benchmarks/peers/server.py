"""Scripted OpenAI Chat Completions server on 127.0.0.1. Prints its port; stops when stdin closes.

POST /<script>/<latency ms>/v1/chat/completions, where <script> is
  tools   call add, then shout, then answer with both results and the number of tools offered
  chat    the same calls in every turn of a conversation, then the number of turns and results so far
  count   answer with the number of user and assistant messages received
  deltas  answer with 2,000 words, one event each when streamed

Answers are computed from the request, so a client that drops tools, results or history gets the wrong text.
"""

import asyncio
import functools
import json
import sys
from typing import Any

from .scenario import WORDS

ENVELOPE = {"id": "chatcmpl-1", "created": 1700000000, "model": "gpt-4o"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
CALLS = [("add", '{"a": 2, "b": 3}'), ("shout", '{"text": "hi"}')]


def decide(script: str, request: dict[str, Any]) -> tuple[tuple[str, ...], int | None]:
    """Return (text pieces, index of the tool call or None)."""
    messages = request["messages"]
    if script == "deltas":
        return WORDS, None
    if script == "count":
        return (f"seen {sum(m['role'] in ('user', 'assistant') for m in messages)}",), None
    results = [m["content"] for m in messages if m["role"] == "tool"]
    turns = sum(m["role"] == "user" for m in messages)
    if len(results) < turns * len(CALLS):
        return (), len(results)
    if script == "chat":
        return (f"{turns} turns, {len(results)} results",), None
    results = [r if isinstance(r, str) else r[0]["text"] for r in results]
    return (f"{' '.join(results)} tools={len(request['tools'])}",), None


def tool_call(index: int) -> dict[str, Any]:
    name, arguments = CALLS[index % len(CALLS)]
    return {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": arguments}}


def json_response(value: object) -> bytes:
    body = json.dumps(value).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


@functools.lru_cache(64)
def whole(pieces: tuple[str, ...], call: int | None) -> bytes:
    message = {"role": "assistant", "content": "".join(pieces) or None}
    if call is not None:
        message["tool_calls"] = [tool_call(call)]
    choice = {"index": 0, "message": message, "finish_reason": "stop" if call is None else "tool_calls"}
    return json_response({**ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": USAGE})


@functools.lru_cache(64)
def streamed(pieces: tuple[str, ...], call: int | None) -> bytes:
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces)]
    if call is not None:
        deltas.append({"tool_calls": [{"index": 0, **tool_call(call)}]})
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop" if call is None else "tool_calls"}]})
    chunks.append({"choices": [], "usage": USAGE})
    data = [json.dumps({**ENVELOPE, "object": "chat.completion.chunk", **chunk}) for chunk in chunks] + ["[DONE]"]
    events = [f"data: {item}\n\n".encode() for item in data]
    parts = [b"%x\r\n%s\r\n" % (len(event), event) for event in events]
    parts[-1] += b"0\r\n\r\n"
    return b"".join(
        [b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n", *parts]
    )


class Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport, self.buffer = transport, bytearray()

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        end = self.buffer.find(b"\r\n\r\n")
        if end < 0:
            return
        head = self.buffer[:end].decode("latin-1").lower()
        length = int(head.partition("\r\ncontent-length:")[2].partition("\r\n")[0] or 0)
        if len(self.buffer) < end + 4 + length:
            return
        body, self.buffer = self.buffer[end + 4 :], bytearray()
        path = head.split(" ", 2)[1]
        script, latency = path.split("/")[1:3]
        request = json.loads(body)
        reply = (streamed if request.get("stream") else whole)(*decide(script, request))
        asyncio.get_running_loop().call_later(float(latency) / 1000, self.transport.write, reply)


async def main() -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
