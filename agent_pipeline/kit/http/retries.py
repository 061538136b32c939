"""When to try a request again, and after how long. The figures are those of the OpenAI and Anthropic SDKs."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from .reading import AnyResponse

_FIRST_DELAY = 0.5
_LONGEST_BACK_OFF = 8.0
_LONGEST_RETRY_AFTER = 120.0


def back_off(attempt: int) -> float:
    """Seconds to wait after attempt 0, 1, ... The jitter keeps many runs from returning at once."""
    return min(_FIRST_DELAY * 2.0 ** min(attempt, 10), _LONGEST_BACK_OFF) * random.uniform(0.75, 1)


def retry_delay(response: AnyResponse, attempt: int) -> float | None:
    """Seconds to wait before repeating a request that failed so, or `None` if that is pointless."""
    verdict = response.headers.get("x-should-retry")
    passing = response.status_code in (408, 409, 429) or response.status_code >= 500
    if verdict == "false" or not (passing or verdict == "true"):
        return None
    asked = retry_after(response.headers)
    if asked is None:
        return back_off(attempt)
    return asked if asked <= _LONGEST_RETRY_AFTER else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait, if it does."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) / per_second) >= 0:
                return seconds
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
