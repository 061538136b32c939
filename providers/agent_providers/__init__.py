"""A module for each outside service. Import the one that you need, such as `agent_providers.openai`."""

import agent_pipeline.kit.http  # noqa: F401
