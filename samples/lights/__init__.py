"""The Light API: a small HTTP service with an OpenAPI document. Run it with `python -m samples.lights`."""

from .service import LightService

__all__ = ["LightService"]
