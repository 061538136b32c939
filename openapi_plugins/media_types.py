"""What a media type says about how to write or read a body."""

import re
from typing import Literal, TypeAlias

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BINARY = "application/octet-stream"

Kind: TypeAlias = Literal["json", "form", "multipart", "lines", "text", "binary"]
_KINDS: dict[Kind, re.Pattern[str]] = {
    "json": re.compile(r".+[/+](x-)?json|application/x-amz-json-.+"),
    "form": re.compile(FORM),
    "multipart": re.compile(r"multipart/.+"),
    "lines": re.compile(r"application/(x-)?(jsonl|ndjson|jsonlines)"),
    "text": re.compile(r"text/.+|.+[/+](x-)?(xml|yaml|json-seq|javascript|graphql|sql|sdp|toml|jwt|csv)"),
}
_WELL_FORMED = re.compile(r"[\w.+*-]+/[\w.+*-]+ *(;[ -~]*)?", re.ASCII)


def is_well_formed(media_type: str) -> bool:
    return bool(_WELL_FORMED.fullmatch(media_type))


def essence(media_type: str) -> str:
    """The type without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def kind_of(media_type: str) -> Kind:
    bare = essence(media_type)
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(bare)), "binary")
