"""Imports of libraries that come with an extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent_pipeline import MissingExtraError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. Install agent-pipeline-framework with its '{extra}' extra: "
            f'in a checkout, pip install ".[{extra}]"'
        ) from error
