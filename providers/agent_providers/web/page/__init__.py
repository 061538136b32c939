"""The chat page. It is sent as one document, so it works under any path prefix and needs no further route."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from starlette.responses import HTMLResponse

_SCRIPTS = ("dom", "markdown", "forms", "api", "conversation", "calls", "messages", "sidebar", "app")


def page_response() -> HTMLResponse:
    html, policy = _page()
    headers = {"content-security-policy": policy, "referrer-policy": "same-origin", "cache-control": "no-cache"}
    return HTMLResponse(html, headers=headers)


@cache
def _page() -> tuple[str, str]:
    """The document, and a policy under which only its own script runs and nothing loads from another site."""
    script, style = "\n".join(_read(f"{name}.js") for name in _SCRIPTS), _read("style.css")
    html = _read("index.html").replace("/* style */", style).replace("/* script */", script)
    sources = f"script-src {_hash(script)}; style-src {_hash(style)}; connect-src 'self'; img-src data:"
    return html, f"default-src 'none'; {sources}; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
