"""A user's own vendor on the kit: samples/http_vendor.py, against a server that speaks its made-up API."""

import json

from tests.support.model_server import Raw, events, failure
from tests.support.programs import run_sample

END = {"end": {"tokens_in": 3, "tokens_out": 2}}
CALL = {"call": {"id": "c1", "tool": "refund", "input": {"order": 7}}}


def test_it_streams_retries_and_runs_an_approved_call(model):
    whole = Raw([json.dumps({"events": [{"text": "Done."}, END]}).encode()])
    model.script(failure(503, retry_after=0), events({"text": "One "}, {"text": "moment."}, CALL, END), whole)
    output = run_sample("http_vendor.py", input="yes\n", ACME_BASE_URL=model.url, ACME_API_KEY="acme-key")
    assert output == "One moment.\nRun refund {'order': 7}? Done.\n"
    assert [request["stream"] for request in model.requests] == [True, True, False]
    assert (model.paths[0], model.headers[0]["authorization"]) == ("/v1/chat", "Bearer acme-key")
    assert model.requests[-1]["items"] == [
        {"from": "user", "text": "Refund order 7"},
        {"from": "assistant", "text": "One moment."},
        {"from": "assistant"} | CALL,
        {"from": "tool", "answers": "c1", "text": "Order 7 was refunded."},
    ]
