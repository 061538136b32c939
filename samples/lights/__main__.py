"""Serves the Light API on loopback until it is interrupted."""

import argparse
from contextlib import suppress

from . import LightService

parser = argparse.ArgumentParser(prog="python -m samples.lights", description=__doc__)
parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
port = parser.parse_args().port
try:
    service = LightService(port)
except (OSError, OverflowError) as error:
    parser.error(f"cannot listen on port {port}: {error}")
print(f"The Light API's document is at {service.document_url}", flush=True)
with suppress(KeyboardInterrupt):
    service.serve_forever()
