"""The errors, under the import path that released programs use. They are defined in `values/errors.py`."""

from .values.errors import *  # noqa: F403
