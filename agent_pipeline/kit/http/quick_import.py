"""Imports httpx, and puts off loading its command line until someone asks for `httpx.main`.

Where click and rich are installed, as they are for our own command, httpx imports them for its command. That is a fifth
of our cold start. `httpx.main` is still httpx's own object; only the moment of its import differs.
"""

import importlib
import sys


def _load_command(name: str) -> object:
    if name != "main":
        raise AttributeError(f"module 'httpx' has no attribute {name!r}")
    command = vars(httpx)["main"] = importlib.import_module("httpx._main").main
    vars(httpx).pop("__getattr__", None)
    return command


if "httpx" not in sys.modules:
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # This makes the import fail, which httpx allows for.
    try:
        import httpx
    finally:
        del sys.modules["httpx._main"]
    del httpx.main
    vars(httpx)["__getattr__"] = _load_command
