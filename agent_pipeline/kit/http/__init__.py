"""HTTP as model clients and OpenAPI plugins both need it. They import this before they import httpx."""

import sys

# Where click and rich are installed, as for our own command, httpx imports them for its command: a fifth of a cold
# start. It does without where that import fails, which an entry of None brings about.
if "httpx" not in sys.modules:
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        import httpx  # noqa: F401
    finally:
        del sys.modules["httpx._main"]

from .pool import ConnectionPool
from .retries import back_off, retry_delay

__all__ = ["ConnectionPool", "back_off", "retry_delay"]
