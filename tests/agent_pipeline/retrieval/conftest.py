import pytest

from agent_pipeline import SQLiteIndex


@pytest.fixture(params=["sqlite", "postgres"])
async def open_index(request, tmp_path):
    """Opens one and the same index as often as it is called, each time with connections and caches of its own."""
    from agent_providers.postgres import PostgresIndex

    kind, address = SQLiteIndex, tmp_path / "index.db"
    if request.param == "postgres":
        kind, address = PostgresIndex, request.getfixturevalue("vector_dsn")
    opened = []

    def open_index(embedder=None):
        opened.append(kind(address, embedder))
        return opened[-1]

    yield open_index
    for index in opened:
        await index.aclose()


@pytest.fixture
def index():
    return SQLiteIndex(":memory:")
