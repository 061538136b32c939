import asyncio
import gc
import ssl
import subprocess
import sys
from base64 import b64encode

import httpx
import pytest
import trustme

from agent_pipeline import Agent, ModelError
from agent_providers.openai import OpenAIChatClient
from tests.support.model_server import STALL, ModelServer, Raw


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


async def test_one_connection_is_reused_and_closed_with_the_agent(model, ask):
    model.always = "ok"
    async with Agent(model.client()) as agent:
        for _ in range(3):
            await ask(agent, "go")
        assert (model.connections, model.open_connections) == (1, 1)
    await until(lambda: model.open_connections == 0)
    assert (await ask(agent, "again")).text == "ok"


async def test_closing_one_agent_spares_the_run_of_another_on_the_same_client(model):
    client = model.client(max_retries=0)
    closed, loop = asyncio.Event(), asyncio.get_running_loop()
    model.script(lambda request: asyncio.run_coroutine_threadsafe(closed.wait(), loop).result() and "ok")
    run = asyncio.create_task(Agent(client).run("go"))
    await until(lambda: model.requests)
    await Agent(client).aclose()
    closed.set()
    assert (await run).text == "ok"
    await until(lambda: model.open_connections == 0)


async def test_a_dropped_agent_closes_its_connections(model):
    model.script("ok")
    await Agent(model.client()).run("go")
    gc.collect()
    await until(lambda: model.open_connections == 0)
    assert model.connections == 1


async def test_a_given_http_client_is_used_and_stays_open(model):
    model.script("ok")
    async with httpx.AsyncClient(headers={"x-team": "blue"}) as http_client:
        async with Agent(model.client(http_client=http_client)) as agent:
            await agent.run("go")
        assert (http_client.is_closed, model.headers[0]["x-team"]) == (False, "blue")


async def test_silence_ends_in_a_timeout(model, ask):
    model.script(Raw([STALL]))
    with pytest.raises(ModelError, match="timed out"):
        await ask(Agent(model.client(timeout=0.1, max_retries=0)), "go")


@pytest.mark.parametrize(
    "use",
    [
        "agent.run_sync('a'); agent.run_sync('b')",
        "asyncio.run(agent.run('a')); asyncio.run(agent.run('b'))",
        "loop = asyncio.new_event_loop(); loop.run_until_complete(agent.run('a')); loop.close(); agent.run_sync('b')",
        "loop = asyncio.new_event_loop(); [loop.run_until_complete(agent.run(text)) for text in 'ab']",
    ],
)
def test_an_agent_works_on_any_loop_and_exits_in_silence(model, use):
    model.always = "ok"
    program = f"""
import asyncio
from agent_pipeline import Agent
from agent_providers.openai import OpenAIChatClient
agent = Agent(OpenAIChatClient("test", base_url="{model.url}", max_retries=0))
{use}
"""
    strict = [] if "new_event_loop" in use else ["-W", "error"]  # A loop that is driven by hand warns of itself.
    done = subprocess.run([sys.executable, *strict, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(model.requests)) == (0, "", 2)


async def test_proxy_variables_are_honoured(model, monkeypatch):
    with ModelServer() as proxy:
        proxy.always, model.always = "proxied", "direct"
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        assert (await Agent(model.client()).run("go")).text == "proxied"
        assert proxy.paths == [f"{model.url}/chat/completions"]
        monkeypatch.setenv("no_proxy", "example.org, 127.0.0.1")
        assert (await Agent(model.client()).run("go")).text == "direct"


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_gets_its_login_and_no_error_shows_it(monkeypatch, scheme):
    heads = []

    async def refuse(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Who are you\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv(f"{scheme}_proxy", f"http://ada:s%C3%A9same%40door@127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(ModelError, match="407") as refusal:
            await Agent(OpenAIChatClient("m", base_url=f"{scheme}://127.0.0.1:{port}", max_retries=0)).run("go")
    assert b"Basic " + b64encode("ada:sésame@door".encode()) in heads[0]
    assert "same" not in str(refusal.value)


async def test_certificates_are_verified_against_ssl_cert_file(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = ModelServer().script("ok")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    with server:
        with pytest.raises(ModelError, match="CERTIFICATE_VERIFY_FAILED"):
            await Agent(server.client(max_retries=0)).run("go")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await Agent(server.client()).run("go")).text == "ok"
