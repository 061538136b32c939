"""Starts the server in `mcp_typescript.cjs`, and plays its users' browser."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.outside import program


@pytest.fixture(scope="module")
def notes_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    # The SDK is installed beside npm's reference server.
    environment = os.environ | {"NODE_PATH": str(Path(program("mcp-server-everything")).parents[1])}
    command = [program("node"), Path(__file__).with_suffix(".cjs"), folder]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, "The server did not start."
            yield SimpleNamespace(url=url, folder=folder)
        finally:
            process.kill()


def browser_of(user, visits=None):
    """With no user, the login is denied."""

    async def visit(url):
        if visits is not None:
            visits.append(url)
        async with httpx.AsyncClient(follow_redirects=True, headers={"user": user}) as browser:
            await browser.get(url)

    return visit
