"""Any ASGI app on loopback, in the test's own event loop."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn


@asynccontextmanager
async def hosted(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0.2))
        server.capture_signals = nullcontext
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
