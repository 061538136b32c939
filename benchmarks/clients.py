"""The CPU that each vendor's client takes, beside OpenAIChatClient. The server runs in another process."""

import argparse
import asyncio
import json
import multiprocessing
import subprocess
import sys
import time
from functools import cache, cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent_pipeline import Agent, ChatContext, Message, Tool, ToolCall, ToolResult
from agent_providers.anthropic import AnthropicClient
from agent_providers.bedrock import BedrockClient
from agent_providers.gemini import GeminiClient
from agent_providers.openai import OpenAIChatClient, OpenAIResponsesClient
from agent_providers.vertex import VertexClaudeClient, VertexGeminiClient
from tests.support import vendor_answers
from tests.support.vendor_answers import Answer

# Each with its wire format, and a key in place of signing or tokens.
CLIENTS = {
    OpenAIChatClient: "chat",
    OpenAIResponsesClient: "responses",
    AnthropicClient: "anthropic",
    GeminiClient: "gemini",
    BedrockClient: "bedrock",
    VertexGeminiClient: "gemini",
    VertexClaudeClient: "anthropic",
}
IMPORT = "import time, {}; print(time.process_time())"


def answer(kind, pieces):
    if kind == "arguments":
        return Answer(calls=[("call_1", "write", {"text": "abcd" * pieces})], piece=4)
    if kind == "call":
        return Answer(calls=[(f"call_{pieces}", "look_up_0", {"a": "the desk lamp"})], piece=4)
    return Answer("abc " * pieces, piece=4)


@cache
def rendered(api, kind, pieces, is_stream):
    body, events = getattr(vendor_answers, api)(answer(kind, int(pieces)))
    if not is_stream:
        return "application/json", json.dumps(body).encode()
    if api == "bedrock":
        return "application/vnd.amazon.eventstream", b"".join(map(vendor_answers.aws_frame, events))
    return "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


class Handler(BaseHTTPRequestHandler):
    """The path begins with what to answer."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        api, kind, pieces = self.path.split("/")[1:4]
        if kind == "run" and (results := request.count(b"the desk lamp") // 2) < 2:
            kind, pieces = "call", results
        content_type, body = rendered(api, kind, pieces, "stream" in self.path or b'"stream":true' in request)
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def serve(ports):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    ports.put(server.server_port)
    server.serve_forever()


class Lookup(Tool):
    @cached_property
    def parameters(self):
        properties = {name: {"type": "string", "description": f"The {name} to look for."} for name in "abcd"}
        return {"type": "object", "properties": properties, "required": ["a"]}

    async def call(self, arguments, context):
        return arguments


def conversation(length):
    messages = []
    for number in range(length // 4):
        messages += [
            Message("user", f"What is the state of light {number}? " * 3),
            Message("assistant", ToolCall(f"call_{number}", "look_up", {"a": str(number)})),
            Message("tool", ToolResult(f"call_{number}", '{"on": true, "brightness": 80}')),
            Message("assistant", f"Light {number} is on, at 80 percent. " * 3),
        ]
    return [*messages, Message("user", "And now?")]


def connect(port, client_class, kind, pieces):
    url = f"http://127.0.0.1:{port}/{CLIENTS[client_class]}/{kind}/{pieces}"
    return client_class("model", base_url=url, api_key="none")


async def run_seconds(port, client_class, is_streamed, runs):
    """The mean of some runs, each of two tool calls and then an answer of 50 deltas."""
    tools = [Lookup(f"look_up_{number}", "Looks something up.") for number in range(10)]
    async with Agent(connect(port, client_class, "run", 50), instructions="Be brief.", tools=tools) as agent:
        for count in (1, runs):  # The first opens the connection.
            start = time.process_time()
            for _ in range(count):
                if is_streamed:
                    async with agent.stream("hi") as stream:
                        [update async for update in stream]
                response = stream.response if is_streamed else await agent.run("hi")
                if (response.text, len(response.tool_calls)) != (answer("run", 50).text, 2):
                    sys.exit(f"{client_class.__name__} misread the run.")
        return (time.process_time() - start) / runs


async def cpu_seconds(port, client_class, kind, pieces, make_context):
    """The second of two calls, since the first opens the connection. Both answers are checked."""
    heard, times, expected = [], [], answer(kind, pieces)

    async def emit(update):
        heard.append(update.text)

    async with connect(port, client_class, kind, pieces) as client:
        for _ in range(2):
            ctx = make_context().replace(emit=None if kind == "whole" else emit)
            heard.clear()
            start = time.process_time()
            response = await client.get_response(ctx)
            times.append(time.process_time() - start)
            is_right = response.text == expected.text and (kind == "whole" or "".join(heard) == expected.text)
            if not is_right or [c.arguments for c in response.tool_calls] != [c[2] for c in expected.calls]:
                sys.exit(f"{type(client).__name__} misread the answer.")
    return times[1]


def cases(scale):
    """Each is a title, the server's answer, the request, and the number of things that the time is divided by."""
    short = ChatContext("hi")
    length, count = 2000 // scale, 1000 // scale
    long = ChatContext(conversation(length))
    offer = ChatContext("hi", tools=[Lookup(f"look_up_{number}", "Looks something up.") for number in range(count)])
    yield "A short call", "whole", 1, lambda: short, 1
    for pieces in (10_000 // scale, 100_000 // scale):
        yield f"Per delta, of {pieces:,}", "text", pieces, lambda: short, pieces
    for pieces in (1000 // scale, 10_000 // scale):
        yield f"Per piece of arguments, of {pieces:,}", "arguments", pieces, lambda: short, pieces
    yield f"A turn over {length:,} messages", "whole", 1, lambda: long, 1
    yield "The same, never sent before", "whole", 1, lambda: ChatContext(conversation(length)), 1
    yield f"{count:,} tools offered", "whole", 1, lambda: offer, 1


def import_seconds(client, repeats):
    command = [sys.executable, "-c", IMPORT.format(client.__module__)]
    return min(float(subprocess.check_output(command)) for _ in range(repeats))


def print_row(title, seconds):
    first = f"{seconds[0] * 1e6:.1f} µs" if seconds[0] < 1e-4 else f"{seconds[0] * 1e3:.2f} ms"
    print("|", " | ".join([title, first, *[f"{other / seconds[0]:.2f}" for other in seconds[1:]]]), "|")


async def measure(port, smallest):
    repeats = 1 if smallest else 5
    print("| Client CPU |", " | ".join(client.__name__.removesuffix("Client") for client in CLIENTS), "|")
    print("| --- " * (len(CLIENTS) + 1) + "|")
    # In rounds, so that a busy moment of the machine does not fall on one client.
    for title, is_streamed in (("A run of 3 model calls", False), ("The same, streamed", True)):
        rounds = [[await run_seconds(port, each, is_streamed, repeats) for each in CLIENTS] for _ in range(2 * repeats)]
        print_row(title, list(map(min, zip(*rounds, strict=True))))
    for title, kind, pieces, make_context, units in cases(100 if smallest else 1):
        rounds = [
            [await cpu_seconds(port, each, kind, pieces, make_context) for each in CLIENTS] for _ in range(repeats)
        ]
        print_row(title, [min(times) / units for times in zip(*rounds, strict=True)])
    print_row("Starting Python and importing", [import_seconds(client, repeats) for client in CLIENTS])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smallest", action="store_true", help="only check that the results are right")
    smallest = parser.parse_args().smallest
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(ports,), daemon=True).start()
    asyncio.run(measure(ports.get(), smallest))


if __name__ == "__main__":
    main()
