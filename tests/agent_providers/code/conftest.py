from tests.agent_pipeline.sessions.conftest import address, spawn  # noqa: F401
