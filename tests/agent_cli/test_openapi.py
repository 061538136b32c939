import asyncio
import json

import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount

from tests.support.model_server import call
from tests.support.peers.hosting import hosted

SHOP = """
openapi: 3.1.0
info: {title: Shop, version: '1'}
servers: [{url: 'http://127.0.0.1:9/v1'}]
security: [{key: []}]
components: {securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}}
paths:
  /orders:
    post:
      operationId: order
      summary: "Order [red]\\e[2J"
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {postcode: {type: string}, count: {type: integer}, tags: {type: array}}}
"""


@pytest.fixture(autouse=True)
def shop(tmp_path):
    (tmp_path / "shop.yaml").write_text(SHOP)


def test_list_and_show(cli):
    done = cli("openapi", "list", "shop.yaml")
    assert done.stdout == "shop-order\torder\tPOST /orders\tOrder [red]\\u001b[2J\n"
    assert "key (apiKey)" in done.stderr
    shown = json.loads(cli("openapi", "show", "shop.yaml", "POST /orders").stdout)
    assert (shown["name"], list(shown["parameters"]["properties"])) == ("shop-order", ["postcode", "count", "tags"])


def test_a_dry_run_prints_the_request_without_its_secrets(cli):
    flags = ["--credential", "key=SHOP_KEY", "--header", "X-Team=SHOP_KEY", "--dry-run"]
    done = cli(
        "openapi", "call", "shop.yaml", "order", "postcode=1234", "count=2", '{"tags": []}', *flags, SHOP_KEY="hunter2"
    )
    head, body = done.stdout.split("\n\n")
    assert {"POST http://127.0.0.1:9/v1/orders", "X-Key: ***", "X-Team: ***"} <= set(head.splitlines())
    assert json.loads(body) == {"postcode": "1234", "count": 2, "tags": []}


def test_lint_fails_only_when_strict(cli):
    assert "POST /orders: " in cli("openapi", "lint", "shop.yaml").stdout
    report = json.loads(cli("openapi", "lint", "shop.yaml", "--json", "--strict", status=1).stdout)
    assert "missing-description" in [finding["rule"] for finding in report["findings"]]


def test_call_sends_the_request(cli, lights):
    done = cli("openapi", "call", lights.document_url, "change_light_state", "id=3", "isOn=false")
    assert json.loads(done.stdout)["isOn"] is lights.lights[3]["isOn"] is False


def test_credentials_and_headers_come_from_the_environment(cli, model):
    flags = ["--server-url", model.url, "--credential", "key=A", "--header", "X-Team=B"]
    cli("openapi", "call", "shop.yaml", "order", "count=1", *flags, status=1, A="secret-a", B="secret-b")
    assert (model.headers[0]["X-Key"], model.headers[0]["X-Team"]) == ("secret-a", "secret-b")


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["ordre"], 1, "Did you mean 'order'?"),
        (["order", "count=many"], 1, "count"),
        (["order", "count"], 2, "NAME=VALUE"),
        (["order", "--credential", "key=UNSET_KEY"], 2, "UNSET_KEY"),
        (["order", "--credential", "key=sk-hunter2"], 2, "never the secret itself"),
        (["order", "--credential", "sk-hunter2"], 2, "SCHEME=VARIABLE"),
    ],
)
def test_a_mistake_is_one_line(cli, arguments, status, complaint):
    [line] = cli("openapi", "call", "shop.yaml", "--dry-run", *arguments, status=status).stderr.splitlines()
    assert complaint in line
    assert "hunter2" not in line


def test_show_tells_of_what_was_mended(cli, tmp_path):
    (tmp_path / "odd.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/a": {"get": {}}}}))
    done = cli("openapi", "show", "odd.json", "GET /a", "--server-url", "http://127.0.0.1:9")
    assert "there is no operationId" in done.stderr


def test_a_document_without_a_server_names_the_flag(cli, tmp_path):
    (tmp_path / "bare.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/a": {"get": {}}}}))
    assert "--server-url" in cli("openapi", "show", "bare.json", "GET /a").stderr


@pytest.mark.parametrize("source", ["127.0.0.1:9/openapi.json", "me:hunter2@localhost/spec", "a.test/spec?key=hunter2"])
def test_a_url_without_its_scheme_gets_a_hint(cli, source):
    [line] = cli("openapi", "list", source, status=1).stderr.splitlines()
    assert "begin it with http://" in line
    assert "hunter2" not in line


def test_a_folder_may_be_named_like_a_host(cli, tmp_path):
    (tmp_path / "shop.test").mkdir()
    (tmp_path / "shop.yaml").rename(tmp_path / "shop.test/shop.yaml")
    assert "shop-order" in cli("openapi", "list", "shop.test/shop.yaml").stdout


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--mcp", "127.0.0.1:9/mcp"], "Begin a URL with http://"),
        (["--openapi", "shop.yaml", "--server-url", "127.0.0.1:9"], "--server-url must begin with http://"),
        (["--openapi", "shop.yaml", "--credential", "token=HOME"], "--credential has 'token'"),
    ],
)
def test_a_wrong_value_names_its_flag(cli, flags, complaint):
    assert complaint in cli("chat", "Hi", "--model", "openai:test", *flags, status=1).stderr


async def test_a_401_names_the_flags_when_loading_calling_and_chatting(cli, model):
    model.script(call("shop-order"), call("shop-order"), "I may not.")
    async with hosted(Starlette(routes=[Mount("/", Response(status_code=401))])) as url:
        for status, *arguments in [
            (1, "openapi", "list", f"{url}/openapi.json"),
            (1, "openapi", "call", "shop.yaml", "order", "--server-url", url),
            (0, "chat", "Order", "--model", "openai:test", "--yes", "--openapi", "shop.yaml", "--server-url", url),
        ]:
            told = (await asyncio.to_thread(cli, *arguments, status=status)).stderr
            assert told.count("--credential SCHEME=VARIABLE") == 1
            assert "http_client=" not in told
