"""PostgreSQL, PgBouncer and Temporal on loopback, from PATH. Benchmarks use the classes, tests the fixtures."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.outside import absent, program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """A server of its own in a temporary folder, for the length of a `with` block."""

    def __init__(self, *, fsync=True):
        self._fsync = "on" if fsync else "off"
        self.port = free_port()
        self._numbers = itertools.count(1)

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exc_info):
        if (self._folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories='' -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self):
        """As in a crash: no checkpoint is written, and the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def dsn(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The DSN of an empty database."""
        name = f"test_{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} STRATEGY FILE_COPY")
        return self.dsn(name)

    def drop_database(self, dsn):
        self._execute(f"DROP DATABASE {dsn.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.dsn(), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, name, *arguments):
        command = [shutil.which(name) or name, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


class PgBouncer:
    """A pooler in transaction mode in front of a `Postgres`, with its default settings unless others are given."""

    def __init__(self, postgres, **settings):
        self.port = free_port()
        self._server_port = postgres.port
        self._settings = settings

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="pgbouncer-"))
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root too.
        if user:
            shutil.chown(self._folder, user)
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        settings |= {"auth_type": "trust", "auth_file": "users", "pool_mode": "transaction"} | self._settings
        lines = ["[databases]", f"* = host=127.0.0.1 port={self._server_port}", "[pgbouncer]"]
        lines += [f"{key} = {value}" for key, value in settings.items()]
        (self._folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self._folder / "users").write_text('"postgres" ""\n')
        self._process = subprocess.Popen(["pgbouncer", "--quiet", "pgbouncer.ini"], cwd=self._folder, user=user)
        while self._process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.01)
        raise RuntimeError(f"PgBouncer did not start. Try, in {self._folder}: pgbouncer pgbouncer.ini")

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def dsn(self, direct_dsn):
        """The same database, through the pooler."""
        return direct_dsn.replace(f":{self._server_port}/", f":{self.port}/")


class Temporal:
    """A development server that keeps its state in memory, for the length of a `with` block."""

    def __enter__(self):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        command = ["temporal", "server", "start-dev", "--ip=127.0.0.1", f"--port={port}", "--headless"]
        command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        environment = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": environment}
        self._process = subprocess.Popen(command, **quiet)
        self.pid = self._process.pid
        probe = ["temporal", "workflow", "list", f"--address={self.address}"]
        deadline = time.monotonic() + 90
        while subprocess.run(probe, **quiet).returncode:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"Temporal did not start. Try: {' '.join(command)}")
            time.sleep(0.2)
        return self

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.wait()


@pytest.fixture(scope="session")
def postgres():
    program("initdb")
    with Postgres(fsync=False) as server:
        yield server


@pytest.fixture
def dsn(postgres):
    yield (dsn := postgres.new_database())
    postgres.drop_database(dsn)  # Its files are far quicker to delete before the system has written them out.


@pytest.fixture
def vector_dsn(dsn):
    import psycopg

    with psycopg.connect(dsn) as connection:
        if not connection.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchone():
            absent("the PostgreSQL on PATH has no pgvector")
    return dsn


@pytest.fixture
def pgbouncer(postgres):
    program("pgbouncer")
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(scope="session")
def temporal():
    program("temporal")
    with Temporal() as server:
        yield server
