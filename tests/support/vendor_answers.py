"""One answer in each vendor's wire format, whole and as events, shaped after recordings of the real services."""

import json
import struct
from dataclasses import dataclass
from zlib import crc32


@dataclass
class Answer:
    """`thought` comes with `signature`. A call is (id, name, arguments). `end` is one of our finish reasons.

    Its usage is 10 tokens in, 4 of them read from the cache and 1 written to it, and 5 out, 2 of them reasoning.
    Gemini reports no writes, and Bedrock no reasoning.
    """

    text: str = ""
    calls: tuple = ()
    thought: str = ""
    signature: str = "c2lnbmVk"
    end: str = "stop"
    piece: int = 3

    def pieces(self, value):
        text = as_text(value)
        return [text[start : start + self.piece] for start in range(0, len(text), self.piece)]


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def chat(answer):
    reason = "tool_calls" if answer.calls and answer.end == "stop" else answer.end.replace("refusal", "stop")
    field = "refusal" if answer.end == "refusal" else "content"
    head = {"id": "r1", "model": "test"}
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 1},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    message = {"role": "assistant", field: answer.text or None, "tool_calls": []}
    deltas = [{"reasoning": piece} for piece in answer.pieces(answer.thought)]
    if answer.thought:
        details = [{"type": "reasoning.encrypted", "data": answer.signature}]
        message |= {"reasoning": answer.thought, "reasoning_details": details}
        deltas.append({"reasoning_details": details})
    deltas += [{field: piece} for piece in answer.pieces(answer.text)]
    for index, (call_id, name, arguments) in enumerate(answer.calls):
        message["tool_calls"].append({"id": call_id, "function": {"name": name, "arguments": as_text(arguments)}})
        deltas.append({"tool_calls": [{"index": index, "id": call_id, "function": {"name": name}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in answer.pieces(arguments)]
    events = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage})
    return head | {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}, events


def responses(answer):
    items, events = [], [{"type": "response.created", "response": {"id": "r1"}}]

    def add(item, kind, pieces):
        place = {"item_id": item["id"], "output_index": len(items)}
        events.extend({"type": f"response.{kind}.delta", "delta": piece} | place for piece in pieces)
        events.append({"type": "response.output_item.done", "item": item})
        items.append(item)

    if answer.thought:
        summary = [{"type": "summary_text", "text": answer.thought}]
        item = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": answer.signature}
        add(item, "reasoning_summary_text", answer.pieces(answer.thought))
    if answer.text:
        kind, field = ("refusal", "refusal") if answer.end == "refusal" else ("output_text", "text")
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": kind, field: answer.text}]}
        add(item, kind, answer.pieces(answer.text))
    for call_id, name, arguments in answer.calls:
        call = {"id": f"fc_{len(items)}", "call_id": call_id, "name": name, "arguments": as_text(arguments)}
        add({"type": "function_call"} | call, "function_call_arguments", answer.pieces(arguments))
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(answer.end)
    body = {
        "id": "r1",
        "model": "test",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": items,
        "usage": {
            "input_tokens": 10,
            "output_tokens": 5,
            "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 1},
            "output_tokens_details": {"reasoning_tokens": 2},
        },
    }
    return body, [*events, {"type": f"response.{body['status']}", "response": body}]


def anthropic(answer):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 1, "output_tokens": 1}
    head = {"id": "r1", "model": "test", "role": "assistant", "content": [], "usage": usage}
    blocks, events = [], [{"type": "message_start", "message": head}]

    def add(block, blank, deltas):
        index = {"index": len(blocks)}
        events.append({"type": "content_block_start", "content_block": block | blank} | index)
        events.extend({"type": "content_block_delta", "delta": delta} | index for delta in deltas)
        events.append({"type": "content_block_stop"} | index)
        blocks.append(block)

    if answer.thought:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in answer.pieces(answer.thought)]
        deltas.append({"type": "signature_delta", "signature": answer.signature})
        block = {"type": "thinking", "thinking": answer.thought, "signature": answer.signature}
        add(block, {"thinking": "", "signature": ""}, deltas)
    if answer.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in answer.pieces(answer.text)]
        add({"type": "text", "text": answer.text}, {"text": ""}, deltas)
    for call_id, name, arguments in answer.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in answer.pieces(arguments)]
        whole = arguments if isinstance(arguments, dict) else {}
        add({"type": "tool_use", "id": call_id, "name": name, "input": whole}, {"input": {}}, deltas)
    reasons = {"stop": "tool_use" if answer.calls else "end_turn", "length": "max_tokens"}
    end = {"stop_reason": reasons.get(answer.end, "refusal")}
    spent = {"output_tokens": 5, "output_tokens_details": {"thinking_tokens": 2}}
    events.append({"type": "message_delta", "delta": end, "usage": spent | {"input_tokens": None}})
    return head | end | {"content": blocks, "usage": usage | spent}, events


def gemini(answer):
    parts = [{"text": piece, "thought": True} for piece in answer.pieces(answer.thought)]
    first = len(parts)
    parts += [{"text": piece} for piece in answer.pieces(answer.text)]
    first = len(parts) if answer.calls else first
    for _, name, arguments in answer.calls:
        parts.append({"functionCall": {"name": name, "args": arguments if isinstance(arguments, dict) else {}}})
    if answer.thought:
        parts[first]["thoughtSignature"] = answer.signature
    usage = {"promptTokenCount": 10, "cachedContentTokenCount": 4, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    reason = {"stop": "STOP", "length": "MAX_TOKENS"}.get(answer.end, "SAFETY")

    def chunk(parts, **end):
        candidate = {"content": {"role": "model", "parts": parts}} | end
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": "r1", "modelVersion": "test"}

    return chunk(parts, finishReason=reason), [*(chunk([part]) for part in parts), chunk([], finishReason=reason)]


def bedrock(answer):
    blocks, events = [], [{"messageStart": {"role": "assistant"}}]

    def add(block, deltas, start=None):
        index = {"contentBlockIndex": len(blocks)}
        events.extend([{"contentBlockStart": {"start": start} | index}] if start else [])
        events.extend({"contentBlockDelta": {"delta": delta} | index} for delta in deltas)
        events.append({"contentBlockStop": index})
        blocks.append(block)

    if answer.thought:
        deltas = [*({"text": piece} for piece in answer.pieces(answer.thought)), {"signature": answer.signature}]
        thought = {"reasoningText": {"text": answer.thought, "signature": answer.signature}}
        add({"reasoningContent": thought}, [{"reasoningContent": delta} for delta in deltas])
    if answer.text:
        add({"text": answer.text}, [{"text": piece} for piece in answer.pieces(answer.text)])
    for call_id, name, arguments in answer.calls:
        use, whole = {"toolUseId": call_id, "name": name}, arguments if isinstance(arguments, dict) else {}
        deltas = [{"toolUse": {"input": piece}} for piece in answer.pieces(arguments)]
        add({"toolUse": use | {"input": whole}}, deltas, {"toolUse": use})
    reasons = {"stop": "tool_use" if answer.calls else "end_turn", "length": "max_tokens"}
    end = {"stopReason": reasons.get(answer.end, "guardrail_intervened")}
    spent = {"usage": {"inputTokens": 5, "cacheReadInputTokens": 4, "cacheWriteInputTokens": 1, "outputTokens": 5}}
    body = {"output": {"message": {"role": "assistant", "content": blocks}}} | end | spent
    return body, [*events, {"messageStop": end}, {"metadata": spent}]


def aws_frame(event):
    """`{its type: its payload}`, or `{"error": ...}`, as a message of AWS's binary event stream."""
    if payload := event.get("error"):
        fields = {":message-type": "exception", ":exception-type": payload.get("type") or str(payload.get("code"))}
    else:
        ((kind, payload),) = event.items()
        fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    frame += struct.pack(">I", crc32(frame)) + headers + body
    return frame + struct.pack(">I", crc32(frame))
