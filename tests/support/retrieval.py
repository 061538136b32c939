"""A stand-in for an embedding model, the places of a provider, and files and APIs to search."""

import re
import zlib

SYNONYMS = {"automobile": "car", "physician": "doctor"}
PLACES = {
    "provider": lambda provider: {"context_providers": [provider]},
    "agent": lambda provider: {"middleware": [provider.as_agent_middleware()]},
    "chat": lambda provider: {"chat_middleware": [provider.as_chat_middleware()]},
}


class WordEmbedder:
    """Counts words, and knows a few synonyms."""

    def __init__(self, name="words", dimensions=512):
        self.name, self.dimensions, self.texts = name, dimensions, []

    async def embed(self, texts):
        self.texts += texts
        vectors = [[0.0] * self.dimensions for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % self.dimensions] += 1
        return vectors


def pdf(*pages):
    """The bytes of a PDF with a line of text on each page."""
    from .office_files import drawn_pdf, pdf_lines

    return drawn_pdf(*map(pdf_lines, pages))


def music_api():
    """An OpenAPI document that calls every id just `id`."""

    def get(name, summary, result=None, **parameters):
        schema = {"type": "object", "properties": result or {}}
        listed = [{"name": n, "in": at, "required": True, "schema": {"type": "string"}} for n, at in parameters.items()]
        responses = {"200": {"description": "", "content": {"application/json": {"schema": schema}}}}
        return {"get": {"operationId": name, "summary": summary, "parameters": listed, "responses": responses}}

    page = {"properties": {"items": {"type": "array", "items": {"properties": {"id": {"type": "string"}}}}}}
    paths = {f"/filler{n}": get(f"filler{n}", "Read a setting") for n in range(30)} | {
        "/albums/{id}/credits": get("credits", "Who mixed and produced it", id="path"),
        "/lookup": get("lookup", "Query the catalogue", {"albums": page, "artists": page}, q="query"),
        "/categories": get("categories", "List them all", page["properties"]),
        "/categories/{id}/icon": get("icon", "Download the picture", id="path"),
    }
    servers = [{"url": "http://music.test"}]
    return {"openapi": "3.0.3", "info": {"title": "Music", "version": "1"}, "servers": servers, "paths": paths}
