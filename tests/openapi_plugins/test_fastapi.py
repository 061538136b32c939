"""A live FastAPI service on loopback, through the document that FastAPI generates."""

import socket
import threading
from typing import Annotated, Literal

import pytest
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import RedirectResponse, StreamingResponse
from fastapi.security import APIKeyQuery, HTTPBasic, HTTPBasicCredentials, HTTPBearer
from pydantic import BaseModel

from agent_pipeline import Agent, Image, ToolCall, ToolError
from agent_pipeline.testing import ScriptedClient
from openapi_plugins import OpenAPIPlugin

app = FastAPI(title="Library")
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
CREDENTIALS = {"HTTPBearer": lambda context: f"{context.user}-token", "HTTPBasic": "ada:p:w", "APIKeyQuery": "k&1"}


class Book(BaseModel):
    id: int
    cover: Literal["hard", "soft"] | None = None
    sequel: "Book | None" = None


@app.put("/books/{id}", operation_id="put_book")
def put_book(id: int, book: Book, bearer: Annotated[object, Depends(HTTPBearer())]):
    if id == 13:
        raise HTTPException(409, f"Book 13 is lent, {bearer.credentials}.")
    return {"id": id, "book": book, "by": bearer.credentials[:3]}


@app.get("/shelves/{name}", operation_id="find")
def find(
    name: str,
    key: Annotated[str, Depends(APIKeyQuery(name="key"))],
    tags: Annotated[list[str] | None, Query()] = None,
    x_page: Annotated[int, Header()] = 0,
    lang: Annotated[str, Cookie()] = "",
):
    return [name, key == "k&1", tags, x_page, lang]


@app.post("/scans", operation_id="upload")
async def upload(
    pages: list[UploadFile],
    note: Annotated[str, Form()],
    login: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())],
    cover: UploadFile | None = None,
):
    files = [[file.filename, file.content_type, list(await file.read())] for file in [*pages, cover] if file]
    return [login.password == "p:w", note, files]


@app.get("/cover", operation_id="cover")
def cover():
    return RedirectResponse("/cover.png")


@app.get("/cover.png", include_in_schema=False)
def picture():
    return Response(PNG, media_type="image/png")


@app.get("/export", operation_id="export")
def export():
    return StreamingResponse(bytes(2**20) for _ in range(12))


@app.put("/import", operation_id="import", openapi_extra={"requestBody": {"content": {"application/zip": {}}}})
async def receive(request: Request):
    return sum([len(chunk) async for chunk in request.stream()])


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
async def library(url):
    async with await OpenAPIPlugin.load(f"{url}/openapi.json", credentials=CREDENTIALS) as plugin:
        assert plugin.warnings == []
        yield plugin


async def test_an_agent_calls_it_as_its_user_and_reads_its_errors(library):
    calls = [ToolCall(str(n), "library-put_book", {"path_id": n, "body_id": 1, "sequel": {"id": 2}}) for n in (7, 13)]
    response = await Agent(client=ScriptedClient(calls, "Done"), tools=[library]).run("File them", user="ada")
    results = {part.call_id: part for message in response.messages[1:-1] for part in message.parts}
    book = '{"id":1,"cover":null,"sequel":{"id":2,"cover":null,"sequel":null}}'
    assert results["7"].text == f'{{"id":7,"book":{book},"by":"ada"}}'
    assert results["13"].is_error
    assert results["13"].text == 'The API answered 409 Conflict. {"detail": "Book 13 is lent, ***."}'


async def test_parameters_arrive_as_they_were_given(library):
    arguments = {"name": "50% é?", "tags": ["a,b", "c&d+"], "x-page": 2, "lang": "hu"}
    assert await library.tool("find").invoke(arguments) == ["50% é?", True, ["a,b", "c&d+"], 2, "hu"]


async def test_uploads(library):
    arguments = {"pages": ["a", {"filename": "é.csv", "text": "b"}], "note": "é", "cover": Image(PNG, name="c.png")}
    files = [
        ["pages", "application/octet-stream", [97]],
        ["é.csv", "text/csv", [98]],
        ["c.png", "image/png", list(PNG)],
    ]
    assert await library.tool("upload").invoke(arguments) == [True, "é", files]


async def test_an_image_behind_a_redirect(library):
    assert await library.tool("cover").invoke({}) == Image(PNG, "image/png")


async def test_a_download_past_the_cap_is_piped_into_an_upload(library):
    async with OpenAPIPlugin(library.document, response_reader=lambda request, response: response) as streaming:
        assert await library.tool("import").invoke({"payload": await streaming.tool("export").invoke({})}) == 12 * 2**20


async def test_a_401_names_the_scheme(library):
    with pytest.raises(ToolError, match="needs 'HTTPBasic'"):
        await OpenAPIPlugin(library.document).tool("upload").invoke({"pages": ["a"], "note": ""})
