"""What is particular to Bedrock. All credentials are made up, and botocore's look-ups are switched off."""

import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import botocore.session
import httpx
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials, DeferredRefreshableCredentials

from agent_pipeline import (
    Agent,
    AuthenticationError,
    ChatOptions,
    Citation,
    ContextWindowError,
    File,
    IncompleteResponseError,
    ModelError,
    RateLimitError,
    ToolCall,
    ToolResult,
)
from agent_providers.bedrock import BedrockClient
from tests.support.model_server import Raw, failure
from tests.support.vendor_answers import Answer, aws_frame

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
ARN = "arn:aws:bedrock:ap-south-1:000000000000:application-inference-profile/abc"
KEYS = {"AWS_ACCESS_KEY_ID": "MADEUP", "AWS_SECRET_ACCESS_KEY": "made-up-secret", "AWS_SESSION_TOKEN": "made-up/token="}


@pytest.fixture
def bedrock(serve):
    return serve("bedrock")


def now() -> str:
    return "noon"


def signature_for(bedrock, body, region):
    """The signature that botocore makes for the last request, as the server got it."""
    got = bedrock.headers[-1]
    names = got["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    request = AWSRequest("POST", bedrock.url + bedrock.paths[-1], {name: got[name] for name in names}, body)
    request.context["timestamp"] = got["x-amz-date"]
    signer = SigV4Auth(Credentials(*KEYS.values()), "bedrock", region)
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)


@pytest.mark.parametrize(("model", "region"), [(CLAUDE, "eu-west-3"), (ARN, "ap-south-1")])
async def test_a_request_has_the_path_of_botocores_own_and_a_right_signature(bedrock, monkeypatch, model, region):
    for name, value in (KEYS | {"AWS_REGION": "eu-west-3", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url}).items():
        monkeypatch.setenv(name, value)
    theirs = botocore.session.Session().create_client("bedrock-runtime", region, endpoint_url=bedrock.url)
    bedrock.script("a", "b")
    theirs.converse(modelId=model, messages=[{"role": "user", "content": [{"text": "hi"}]}])
    theirs.close()
    assert (await Agent(f"bedrock:{model}").run("hi")).text == "b"
    assert bedrock.paths[0] == bedrock.paths[1]
    scopes = [headers["authorization"].partition(",")[0].split("/")[2:] for headers in bedrock.headers]
    assert scopes == [[region, "bedrock", "aws4_request"]] * 2
    body = json.dumps(bedrock.requests[-1], separators=(",", ":")).encode()
    assert bedrock.headers[-1]["authorization"].endswith(f"Signature={signature_for(bedrock, body, region)}")
    assert bedrock.headers[-1]["x-amz-security-token"] == KEYS["AWS_SESSION_TOKEN"]


async def test_a_profile_gives_keys_and_region_and_outranks_an_api_key_in_the_environment(
    bedrock, tmp_path, monkeypatch
):
    lines = "[profile work]", "region = sa-east-1", "aws_access_key_id = WORK", "aws_secret_access_key = made-up"
    (tmp_path / "AWS_CONFIG_FILE").write_text("\n".join(lines))
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up-key")
    await Agent(BedrockClient(CLAUDE, profile="work", base_url=bedrock.script("a", "b").url)).run("hi")
    await Agent(BedrockClient(CLAUDE, base_url=bedrock.url)).run("hi")
    signed, keyed = (headers["authorization"] for headers in bedrock.headers)
    assert ("Credential=WORK/" in signed, "/sa-east-1/" in signed, keyed) == (True, True, "Bearer made-up-key")


async def test_credentials_are_renewed_once_and_off_the_event_loop(bedrock):
    threads = []

    def renew():
        threads.append(threading.current_thread())
        expiry = datetime.now(UTC) + timedelta(minutes=1 if len(threads) == 1 else 60)
        return {"access_key": f"KEY{len(threads)}", "secret_key": "s", "token": "t", "expiry_time": expiry.isoformat()}

    class Session:
        def get_credentials(self):
            return DeferredRefreshableCredentials(renew, "made up")

    bedrock.always = bedrock.reply("ok")
    agent = Agent(BedrockClient(CLAUDE, session=Session(), region="eu-west-3", base_url=bedrock.url))
    await asyncio.gather(*[agent.run("hi") for _ in range(10)])
    assert len(threads) == 2
    assert threading.current_thread() not in threads
    assert sum("Credential=KEY2/" in headers["authorization"] for headers in bedrock.headers) == 9


async def test_a_session_token_that_the_service_quotes_is_masked(bedrock, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    bedrock.always = failure(
        403, f"The canonical string should have been x-amz-security-token:{KEYS['AWS_SESSION_TOKEN']}"
    )
    with pytest.raises(AuthenticationError, match=r"token:\[secret\]"):
        await Agent(BedrockClient(CLAUDE, region="eu-west-3", base_url=bedrock.url)).run("hi")


async def test_what_is_missing_or_wrong_in_the_settings_is_named(bedrock):
    with pytest.raises(ValueError, match="AWS_REGION"):
        BedrockClient(CLAUDE, api_key="key")
    with pytest.raises(ValueError, match="not the name of a region"):
        BedrockClient(CLAUDE, api_key="key", region="example.com/")
    with pytest.raises(AuthenticationError, match=r"profile \(absent\)"):
        BedrockClient(CLAUDE, profile="absent")
    with pytest.raises(AuthenticationError, match="AWS_BEARER_TOKEN_BEDROCK"):
        await Agent(BedrockClient(CLAUDE, region="eu-west-3", base_url=bedrock.url)).run("hi")
    assert bedrock.requests == []


@pytest.mark.parametrize("region", ["eu-west-3", "us-gov-west-1", "cn-north-1", "eusc-de-east-1"])
def test_the_default_address_is_botocores(region):
    theirs = botocore.session.Session().create_client(
        "bedrock-runtime", region, aws_access_key_id="a", aws_secret_access_key="b"
    )
    assert (
        BedrockClient(CLAUDE, api_key="key", region=region).server_address == httpx.URL(theirs.meta.endpoint_url).host
    )


@pytest.mark.parametrize(("setting", "point"), [(True, {"type": "default"}), ("1h", {"type": "default", "ttl": "1h"})])
async def test_cache_points_follow_the_instructions_and_the_conversation(bedrock, setting, point):
    await Agent(bedrock.script("ok").client(CLAUDE, prompt_cache=setting), instructions="Be brief.").run("hi")
    assert bedrock.requests[0]["system"] == [{"text": "Be brief."}, {"cachePoint": point}]
    assert bedrock.sent_messages[0]["content"] == [{"text": "hi"}, {"cachePoint": point}]


@pytest.mark.parametrize(
    ("model", "field", "expected"),
    [
        (CLAUDE, "additionalModelRequestFields", {"thinking": {"type": "enabled", "budget_tokens": 12_000}}),
        (
            "global.anthropic.claude-sonnet-4-6",
            "additionalModelRequestFields",
            {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "high"}},
        ),
        (
            "us.amazon.nova-2-lite-v1:0",
            "additionalModelRequestFields",
            {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}},
        ),
        ("openai.gpt-oss-120b-1:0", "additionalModelRequestFields", {"reasoning_effort": "high"}),
        (ARN, "outputConfig", {"effort": "high"}),
    ],
)
async def test_each_maker_is_asked_for_reasoning_in_its_own_way(bedrock, model, field, expected):
    await Agent(bedrock.script("ok").client(model), options=ChatOptions(reasoning_effort="high")).run("hi")
    assert bedrock.requests[0][field] == expected


async def test_one_makers_signature_is_not_sent_to_another(bedrock):
    first = await Agent(bedrock.script(Answer("Hello.", thought="Hmm."), "a", "b").client(CLAUDE)).run("hi")
    for model in ("eu.anthropic.claude-opus-4-6-v1", LLAMA):
        await Agent(bedrock.client(model)).run(["hi", *first.messages, "More."])
        assert (Answer.signature in bedrock.sent) == ("claude" in model)


async def test_llama_gets_a_failed_result_in_words_and_in_a_turn_of_its_own(bedrock):
    conversation = ["hi", ToolCall("a", "now", {}), ToolResult("a", "No clock.", True), "More."]
    await Agent(bedrock.script("a", "b").client(LLAMA), tools=[now]).run(conversation)
    assert bedrock.sent_messages[2]["content"] == [
        {"toolResult": {"toolUseId": "a", "content": [{"text": "Error: No clock."}]}}
    ]
    await Agent(bedrock.client(CLAUDE), tools=[now]).run(conversation)
    result, words = bedrock.sent_messages[2]["content"]
    assert (result["toolResult"]["status"], words) == ("error", {"text": "More."})


async def test_a_model_without_a_system_prompt_gets_the_instructions_from_the_user(bedrock):
    bedrock.script(failure(400, "This model doesn't support system messages."), "ok")
    await Agent(bedrock.client(), instructions="Be brief.").run("hi")
    assert bedrock.sent_messages[0]["content"] == [{"text": "Be brief."}, {"text": "hi"}]


async def test_a_model_that_takes_no_text_beside_calls_gets_the_calls(bedrock):
    refusal = failure(400, "Conversation blocks and tool use blocks cannot be provided in the same turn.")
    bedrock.script(Answer("Let me look.", [("a", "now", {})]), refusal, "ok")
    await Agent(bedrock.client(LLAMA), tools=[now]).run("hi")
    assert bedrock.sent_messages[1]["content"] == [{"toolUse": {"toolUseId": "a", "name": "now", "input": {}}}]


async def test_documents_get_names_that_bedrock_takes(bedrock):
    report = File(b"%PDF-1.4\n", name="Q3_report (final).pdf")
    await Agent(bedrock.script("ok").client()).run([report, report])
    blocks = bedrock.sent_messages[0]["content"]
    assert [block["document"]["name"] for block in blocks[1::2]] == ["Document 1", "Document 2"]
    assert report.name in blocks[0]["text"]


async def test_citations_are_read_whole_and_streamed(bedrock, ask):
    cited = {
        "title": "Tea",
        "sourceContent": [{"text": "Green."}],
        "location": {"web": {"url": "https://example.com/"}},
    }
    body, stream = bedrock.api.render(Answer("Yes"))
    body["output"]["message"]["content"] = [{"citationsContent": {"content": [{"text": "Yes"}], "citations": [cited]}}]
    stream.insert(1, {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"citation": cited}}})
    bedrock.always = lambda _: (
        bedrock.events(*stream) if bedrock.was_asked_to_stream() else Raw([json.dumps(body).encode()])
    )
    response = await ask(Agent(bedrock.client()), "hi")
    assert (response.text, list(response.sources)) == ("Yes", [Citation("https://example.com/", "Tea", "Green.")])


@pytest.mark.parametrize(
    ("event", "kind", "words"),
    [
        ({"error": {"type": "throttlingException", "message": "Too many tokens"}}, RateLimitError, "Too many tokens"),
        ({"error": {"type": "validationException", "message": "Input is too long"}}, ContextWindowError, "too long"),
        ({"error": {"type": "modelStreamErrorException", "message": "Broke"}}, ModelError, "modelStreamError"),
        ({"messageStop": {"stopReason": "malformed_tool_use"}}, ModelError, "malformed_tool_use"),
        (aws_frame({"messageStop": {"stopReason": "end_turn"}})[:-1] + b"?", IncompleteResponseError, "damaged"),
        (b"This is not an event stream at all.", IncompleteResponseError, "damaged"),
    ],
    ids=range(6),
)
async def test_a_failure_in_a_stream_has_its_kind(bedrock, event, kind, words):
    _, stream = bedrock.api.render(Answer("Hello"))
    with pytest.raises(ModelError, match=words) as caught:
        async with Agent(bedrock.script(bedrock.events(*stream[:2], event)).client()).stream("hi") as updates:
            [_ async for _ in updates]
    assert type(caught.value) is kind


async def test_a_run_has_bedrocks_price(bedrock):
    response = await Agent(bedrock.script("ok").client(f"global.{CLAUDE[3:]}")).run("hi")
    assert response.cost == (5 * 3 + 4 * Decimal("0.3") + Decimal("3.75") + 5 * 15) / 10**6
