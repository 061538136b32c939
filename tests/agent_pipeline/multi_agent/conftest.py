from tests.agent_pipeline.sessions.conftest import address, spawn, store  # noqa: F401
