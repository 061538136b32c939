"""The service that openapi.yaml describes, on the standard library alone."""

import json
import re
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

DOCUMENT = Path(__file__).with_name("openapi.yaml")
LIGHTS: list[dict[str, Any]] = [
    {"id": 1, "name": "Kitchen", "isOn": True, "hexColor": "#FFFFFF", "brightness": 100},
    {"id": 2, "name": "Porch", "isOn": False, "hexColor": "#FFFFFF", "brightness": 60},
    {"id": 3, "name": "Desk lamp", "isOn": True, "hexColor": "#FFD700", "brightness": 80},
    {"id": 4, "name": "Bedroom", "isOn": False, "hexColor": "#FFA500", "brightness": 30},
]
RULES: dict[str, tuple[str, Callable[[Any], object]]] = {
    "isOn": ("true or false", lambda value: type(value) is bool),
    "hexColor": ("a color such as #FF8800", lambda value: re.fullmatch("#[0-9A-Fa-f]{6}", str(value))),
    "brightness": ("a whole number from 0 to 100", lambda value: type(value) is int and 0 <= value <= 100),
}


class LightService(ThreadingHTTPServer):
    """Four lights on a loopback port, by default a free one. `with LightService() as service:` serves in a thread.

    Attributes:
        url: Where the API is.
        document_url: Where its OpenAPI document is.
        lights: The current state, by id.
    """

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.document_url = f"{self.url}/{DOCUMENT.name}"
        self.lights = {light["id"]: dict(light) for light in LIGHTS}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: LightService

    def do_GET(self) -> None:
        if self.path == f"/{DOCUMENT.name}":
            self._send(200, DOCUMENT.read_bytes(), "application/yaml")
        elif self.path == "/Light":
            self._send_json(200, list(self.server.lights.values()))
        else:
            self._send_json(404, {"error": f"There is no GET {self.path}."})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        light = next((light for id, light in self.server.lights.items() if self.path == f"/Light/{id}"), None)
        if light is None:
            self._send_json(404, {"error": f"There is no light at {self.path}."})
            return
        try:
            light.update(_checked(json.loads(body)))
        except ValueError as error:
            self._send_json(400, {"error": f"The body is not a valid change: {error}"})
        else:
            self._send_json(200, light)

    def _send_json(self, status: int, value: object) -> None:
        self._send(status, json.dumps(value).encode(), "application/json")

    def _send(self, status: int, body: bytes, media_type: str) -> None:
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stay silent: the programs that use the service print what matters."""


def _checked(change: object) -> dict[str, Any]:
    if not isinstance(change, dict) or change.keys() - RULES.keys():
        raise ValueError(f"it must be an object with any of {', '.join(RULES)}.")
    for name, value in change.items():
        expected, is_valid = RULES[name]
        if not is_valid(value):
            raise ValueError(f"{name} must be {expected}.")
    return change
