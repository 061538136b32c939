"""Requests to the chat server, written by hand for what no real client would send."""

import json
from uuid import uuid4


def user_message(protocol, text):
    content = {"parts": [{"type": "text", "text": text}]} if protocol == "ai-sdk" else {"content": text}
    return {"id": uuid4().hex, "role": "user", **content}


def asking(protocol, thread, text):
    ids = {"id": thread} if protocol == "ai-sdk" else {"threadId": thread, "runId": uuid4().hex}
    return {**ids, "messages": [user_message(protocol, text)]}


def approving(protocol, thread, call, **fields):
    if protocol == "ag-ui":
        resume = {"interruptId": call, "status": "resolved", "payload": {"approved": True, **fields}}
        return asking(protocol, thread, "") | {"messages": [], "resume": [resume]}
    part = {"type": "tool-refund", "toolCallId": call, "state": "approval-responded", **fields}
    part["approval"] = {"id": call, "approved": True}
    return {"id": thread, "messages": [{"id": "answer", "role": "assistant", "parts": [part]}]}


def events_in(response):
    """As strictly as a browser reads them: NaN is not JSON."""
    assert response.status_code == 200, response.text
    lines = [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: {")]
    return [json.loads(line, parse_constant=int) for line in lines]
