"""Small parts for those who write a client, a store, a provider or a kind of agent. Ours use the same ones."""

from ..agents.agent_tool import call_agent
from ..chat.model_strings import as_client
from ..chat.turn import TURN_ID
from ..contracts.cancellation import all_or_none, is_caller_cancelled, uninterrupted
from ..contracts.closing import Closing, close
from ..contracts.context_provider import SUMMARY_REQUEST
from ..contracts.forks import PerProcess, at_fork, this_process
from ..contracts.middleware import is_live
from ..sessions.history import FORMAT, OWNER
from ..sessions.in_memory import default_history
from ..sessions.opening import hold_session, read_session
from ..sessions.records import conversation_in, record_in
from ..sessions.turns import take_turn
from ..telemetry.content import set_span_content
from ..telemetry.span import SCOPE, Span
from ..telemetry.tracing import embeddings_span, is_telemetry_enabled, operation
from ..tools.collection import as_tools, is_toolset
from ..values.decisions import check_decisions, decision_from_dict, decision_to_dict, refusal, shortest_form
from ..values.interruptions import attach_work, work_done
from ..values.messages import as_messages
from ..values.output import OutputRepair, output_format
from ..values.pairing import FROM_AGENT, last_input
from ..values.parts import json_value
from ..values.references import SHOWS_REFERENCES, file_reference
from ..values.responses import END_OF_TEXT
from .extras import needs_extra
from .hosted_tools import HostedTool
from .masking import Secrets
from .media import as_media
from .tokens import estimate_tokens

__all__ = [
    "END_OF_TEXT",
    "FORMAT",
    "FROM_AGENT",
    "OWNER",
    "SCOPE",
    "SHOWS_REFERENCES",
    "SUMMARY_REQUEST",
    "TURN_ID",
    "Closing",
    "HostedTool",
    "OutputRepair",
    "PerProcess",
    "Secrets",
    "Span",
    "all_or_none",
    "as_client",
    "as_media",
    "as_messages",
    "as_tools",
    "at_fork",
    "attach_work",
    "call_agent",
    "check_decisions",
    "close",
    "conversation_in",
    "decision_from_dict",
    "decision_to_dict",
    "default_history",
    "embeddings_span",
    "estimate_tokens",
    "file_reference",
    "hold_session",
    "is_caller_cancelled",
    "is_live",
    "is_telemetry_enabled",
    "is_toolset",
    "json_value",
    "last_input",
    "needs_extra",
    "operation",
    "output_format",
    "read_session",
    "record_in",
    "refusal",
    "set_span_content",
    "shortest_form",
    "take_turn",
    "this_process",
    "uninterrupted",
    "work_done",
]
