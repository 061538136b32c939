"""A scripted Chat Completions server on loopback. It has threads of its own, so it serves any loop or process."""

import json
import select
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent_providers.openai import OpenAIChatClient

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
HANG_UP = object()
"""As a reply or one of its chunks: close the connection here."""
STALL = object()
"""As a chunk: send nothing more until the client closes the connection."""


@dataclass
class Raw:
    """A response as bytes. Each chunk is sent by itself."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})


@dataclass
class Say:
    """An answer, streamed if the request asks for it. A call is (name, arguments) or (name, arguments, id)."""

    text: str = ""
    calls: tuple = ()
    finish_reason: str | None = None


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def failure(status, message="failed", **headers):
    headers = {"content-type": "application/json"} | {name.replace("_", "-"): str(v) for name, v in headers.items()}
    return Raw([json.dumps({"error": {"message": message}}).encode()], status, headers)


def delta(finish_reason=None, **fields):
    return {"id": "r1", "model": "test", "choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def events(*items):
    """An event stream of dicts, strings such as "[DONE]", STALL and HANG_UP."""
    texts = [json.dumps(item) if isinstance(item, dict) else item for item in items]
    chunks = [f"data: {text}\n\n".encode() if isinstance(text, str) else text for text in texts]
    return Raw(chunks, headers={"content-type": "text/event-stream"})


class ModelServer(ThreadingHTTPServer):
    """Replies are strings, Say, Raw, HANG_UP, or functions from the request's JSON to one of these."""

    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = deque()
        self.always = failure(400, "The script has run out.")
        self.requests, self.paths, self.headers, self.times = [], [], [], []
        self.connections = self.open_connections = 0
        self.client_left = threading.Event()
        self.guard = threading.Lock()

    def script(self, *replies):
        self.replies.extend(replies)
        return self

    def client(self, **settings):
        return OpenAIChatClient("test", **{"base_url": self.url, "api_key": "sk-test-key"} | settings)

    def tool_results(self):
        """What the model was told of its calls in the last request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with self.server.guard:
            self.server.connections += 1
            self.server.open_connections += 1
        try:
            super().handle()
        finally:
            with self.server.guard:
                self.server.open_connections -= 1

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with server.guard:
            server.requests.append(request)
            server.paths.append(self.path)
            server.headers.append(self.headers)
            server.times.append(time.monotonic())
            number = len(server.requests)
            reply = server.replies.popleft() if server.replies else server.always
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, str | Say):
            reply = _unpaired(request) or _render(Say(reply) if isinstance(reply, str) else reply, request, number)
        if reply is HANG_UP:
            self.close_connection = True
            return
        try:
            self._send(reply)
        except ConnectionError:  # The client was quicker than the rest of the reply.
            server.client_left.set()
            raise

    def _send(self, reply):
        self.send_response(reply.status)
        for name, value in (reply.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in reply.chunks:
            if chunk is STALL and select.select([self.connection], [], [], 30)[0]:
                self.server.client_left.set()
            if chunk is STALL or chunk is HANG_UP:
                self.close_connection = True
                return
            if chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


def _unpaired(request):
    """The 400 that OpenAI gives unless each call is directly followed by its result."""
    expected = []
    for message in [*request["messages"], {"role": "end"}]:
        if message["role"] == "tool" and message["tool_call_id"] in expected:
            expected.remove(message["tool_call_id"])
        elif expected or message["role"] == "tool":
            return failure(400, "Tool calls and results are not paired.")
        else:
            expected = [item["id"] for item in message.get("tool_calls") or ()]
    return None


def _render(say, request, number):
    calls = [
        {
            "id": call_id[0] if call_id else f"call_{number}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)},
        }
        for index, (name, arguments, *call_id) in enumerate(say.calls)
    ]
    reason = say.finish_reason or ("tool_calls" if calls else "stop")
    if not request.get("stream"):
        message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
        body = {"id": "r1", "model": "test", "choices": [{"message": message, "finish_reason": reason}], "usage": USAGE}
        return Raw([json.dumps(body).encode()])
    return events(
        *(delta(content=say.text[start : start + 3]) for start in range(0, len(say.text), 3)),
        *(delta(tool_calls=[item | {"index": index}]) for index, item in enumerate(calls)),
        delta(reason),
        {"choices": [], "usage": USAGE},
        "[DONE]",
    )
