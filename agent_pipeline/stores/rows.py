"""Values and messages as the text of a row."""

import json

from agent_pipeline import Message, SessionError

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode(value: object) -> str:
    """JSON that any database takes as text: a NUL and half a surrogate pair are escaped, other characters not."""
    try:
        text = _to_json(value)
    except (TypeError, ValueError) as error:
        raise SessionError(f"Only JSON values can be stored, in metadata too: {error}") from error
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def decode(text: str) -> Message:
    return Message.from_dict(json.loads(text))
