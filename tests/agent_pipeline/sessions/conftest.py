import multiprocessing

import pytest

from agent_pipeline import InMemoryHistoryProvider
from tests.support.stores import TwoMethodStore, open_store


def _address(kind, request, tmp_path):
    return request.getfixturevalue("dsn") if kind == "postgres" else str(tmp_path / "chat.db")


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    """Where a store is that processes can share."""
    return _address(request.param, request, tmp_path)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def built_in(request, tmp_path):
    return (
        InMemoryHistoryProvider()
        if request.param == "memory"
        else open_store(_address(request.param, request, tmp_path))
    )


@pytest.fixture(params=["memory", "two methods", "sqlite"])
def store(request, tmp_path):
    kinds = {"memory": InMemoryHistoryProvider, "two methods": TwoMethodStore}
    return kinds[request.param]() if request.param in kinds else open_store(str(tmp_path / "chat.db"))


@pytest.fixture
def spawn():
    """Runs a function of tests.support in a process of its own, which is forked with the imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["pytest", "tests.support.contenders", "tests.support.stopping", "tests.support.warm"]
    )
    processes = []

    def start(function, *arguments):
        processes.append(context.Process(target=function, args=arguments))
        processes[-1].start()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.join()
