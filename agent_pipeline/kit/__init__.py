"""Small parts for those who write a client, a store, a provider or a kind of agent. Ours use the same ones."""

from ..chat.model_strings import as_client
from ..contracts.cancellation import all_or_none, is_caller_cancelled, uninterrupted
from ..contracts.closing import Closing, close
from ..contracts.forks import PerProcess, at_fork, this_process
from ..sessions.history import FORMAT, OWNER
from ..sessions.turns import take_turn
from ..telemetry.content import as_json, is_captured_on
from ..telemetry.spans import SCOPE, Operation, is_enabled, operation
from ..tools.collection import as_tools, is_toolset
from ..values.interruptions import attach_work, work_done
from ..values.messages import as_messages
from ..values.output import output_format
from .extras import needs_extra
from .masking import Secrets

__all__ = [
    "FORMAT",
    "OWNER",
    "SCOPE",
    "Closing",
    "Operation",
    "PerProcess",
    "Secrets",
    "all_or_none",
    "as_client",
    "as_json",
    "as_messages",
    "as_tools",
    "at_fork",
    "attach_work",
    "close",
    "is_caller_cancelled",
    "is_captured_on",
    "is_enabled",
    "is_toolset",
    "needs_extra",
    "operation",
    "output_format",
    "take_turn",
    "this_process",
    "uninterrupted",
    "work_done",
]
