"""A relay on loopback in front of the tests' own PostgreSQL, which can fail as a network does."""

import asyncio
from contextlib import suppress


class Network:
    """Use it with `async with`, and connect to its `dsn`.

    Attributes:
        is_silent: Whether it takes connections and data, and passes nothing on.
    """

    def __init__(self, postgres, dsn):
        self.is_silent = False
        self._port, self._direct_dsn = postgres.port, dsn
        self._trap = None
        self._writers, self._tasks = [], []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.dsn = self._direct_dsn.replace(f":{self._port}/", f":{port}/") + "?sslmode=disable&gssencmode=disable"
        return self

    async def __aexit__(self, *exc_info):
        self._server.close()
        self.drop_connections()

    def drop_connections(self):
        while self._writers:
            self._writers.pop().close()

    def hold_back(self, marker, *, cut=True):
        """Keep the next packet that has these bytes, and `cut` its client off.

        Returns a future of a function that delivers the packet and waits for the server's answer.
        """
        self._trap = marker, cut, asyncio.get_running_loop().create_future()
        return self._trap[2]

    async def _relay(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [client_writer, server_writer]
        answered = asyncio.Event()

        async def to_client():
            with suppress(OSError):
                while data := await server_reader.read(65536):
                    answered.set()
                    if not (self.is_silent or client_writer.is_closing()):
                        client_writer.write(data)
            client_writer.close()

        async def deliver():
            answered.clear()
            server_writer.write(data)
            await answered.wait()

        self._tasks.append(asyncio.create_task(to_client()))
        with suppress(OSError):
            while data := await client_reader.read(65536):
                if self._trap and self._trap[0] in data:
                    (_, cut, caught), self._trap = self._trap, None
                    if cut:
                        client_writer.close()
                    caught.set_result(deliver)
                    return
                if not self.is_silent:
                    server_writer.write(data)
        server_writer.close()
