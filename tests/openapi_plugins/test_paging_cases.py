"""Every style of paging gives all records once, or an error: to code, and to a model that does as it is told."""

import json
from itertools import cycle

import pytest

from agent_pipeline import ToolCall, ToolContext, ToolError, ToolResult
from tests.support import paging_operations, paging_vendors  # noqa: F401  (They add to STYLES.)
from tests.support.paging import played, shared_cases
from tests.support.paging_styles import STYLES

CASES = shared_cases() | STYLES


def may_be_refused(case):
    return case.get("expect", {}).keys() & {"or_error", "is_refused"}


@pytest.mark.parametrize("name", CASES)
async def test_items(name):
    tool, server = played(case := CASES[name])
    records, error = [], None
    try:
        async for record in tool.items(case["arguments"]):
            records.append(record)
    except ToolError as refusal:
        error = refusal
    assert records == server.expected[: len(records)]
    assert may_be_refused(case) if error else records == server.expected, error
    assert len(server.requests) <= case.get("expect", {}).get("requests", 100)
    assert not server.leaked


def records_in(value, known):
    if isinstance(value, dict | list | str) and str(value) in known:
        return [value]
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [record for member in members for record in records_in(member, known)]


WHOLE = [name for name, case in CASES.items() if not (case and may_be_refused(case))]
MODES = cycle([(None, False), (2500, False), (5000, True)])  # In turn, to keep this quick.


@pytest.mark.parametrize(("name", "limit", "all_pages"), [(name, *next(MODES)) for name in WHOLE])
async def test_a_model_that_follows_the_notes_sees_every_record(name, limit, all_pages):
    tool, server = played(case := CASES[name], paging=all_pages)
    if limit and "$text" in json.dumps(case["server"]["record"]):
        limit *= 10
    known, seen = set(map(str, server.records)), []
    arguments = case["arguments"] | ({"_all_pages": True} if all_pages else {})
    if "page" in tool.parameters.get("required", ()):
        arguments["page"] = 1
    for _ in range(60):
        context = ToolContext(call=ToolCall("1", tool.name, arguments), result_chars=limit)
        text = ToolResult("1", await tool.invoke(arguments, context)).text
        assert len(text) <= (limit or len(text))
        result = json.loads(text)
        seen += records_in(result["data"] if isinstance(result, dict) and "note" in result else result, known)
        if not (arguments := isinstance(result, dict) and result.get("next_arguments")):
            break
    assert seen == server.expected
    assert not server.leaked
