"""Whatever ends a run carries the work done so far up to the providers, the stream and the caller."""

from .errors import AgentError
from .responses import AgentResponse


def attach_work(error: BaseException, response: AgentResponse) -> None:
    """Let `error` carry the work that was done before it."""
    status = "failed" if isinstance(error, Exception) else "cancelled"
    vars(error)[_attribute(error)] = response.replace(status=status)


def work_done(error: BaseException) -> AgentResponse:
    """The work that `error` carries. Where it has none yet, it gets an empty response."""
    if vars(error).get(_attribute(error)) is None:
        attach_work(error, AgentResponse(()))
    response: AgentResponse = vars(error)[_attribute(error)]
    return response


def _attribute(error: BaseException) -> str:
    # Another library's error may have a `response` of its own, as httpx's do.
    return "response" if isinstance(error, AgentError) else "_agent_response"
