"""A tool loop written by hand on httpx over aiohttp: plain dicts, and no validation."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import httpx
from httpx_aiohttp import AiohttpTransport

from ..scenario import API_KEY, INSTRUCTIONS, MODEL

TYPES = {int: "integer", str: "string", bool: "boolean"}


def schema(tool: Callable[..., Any]) -> dict[str, Any]:
    properties = {name: {"type": TYPES[kind]} for name, kind in tool.__annotations__.items() if name != "return"}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": function}


class Adapter:
    def __init__(self, base_url: str, tools: list[Callable[..., Any]]) -> None:
        self.url = f"{base_url}/chat/completions"
        self.tools = {tool.__name__: tool for tool in tools}
        self.fixed = {"model": MODEL, **({"tools": [schema(tool) for tool in tools]} if tools else {})}
        transport = AiohttpTransport(limits=httpx.Limits(max_connections=1000))
        self.client = httpx.AsyncClient(
            headers={"authorization": f"Bearer {API_KEY}"}, transport=transport, timeout=600
        )

    def history(self, pairs: Sequence[tuple[str, str]]) -> list[Any]:
        return [{"role": role, "content": text} for role, text in pairs]

    def body(self, prompt: str, history: Sequence[Any] = ()) -> dict[str, Any]:
        messages = [{"role": "system", "content": INSTRUCTIONS}, *history, {"role": "user", "content": prompt}]
        return {**self.fixed, "messages": messages}

    async def run(self, prompt: str, history: Sequence[Any] = ()) -> str:
        body = self.body(prompt, history)
        while True:
            response = await self.client.post(self.url, json=body)
            message = response.raise_for_status().json()["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            body["messages"].append(message)
            for call in message["tool_calls"]:
                result = await self.tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                body["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async def stream(self, prompt: str) -> AsyncIterator[str]:
        rest = b""
        async with self.client.stream("POST", self.url, json={**self.body(prompt), "stream": True}) as response:
            async for chunk in response.raise_for_status().aiter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b"data: {"):
                        for choice in json.loads(line[6:].decode())["choices"]:
                            yield choice["delta"].get("content")
