import asyncio
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from agent_pipeline import (
    Agent,
    AgentContext,
    AgentError,
    AgentMiddlewareLayer,
    AgentResponse,
    AgentTelemetryLayer,
    BaseAgent,
    ChatClient,
    ChatMiddlewareLayer,
    ChatOptions,
    ChatResponse,
    FunctionInvocationLayer,
    LimitError,
    Limits,
    Message,
    ModelError,
    RawAgent,
    Reasoning,
    Text,
    ToolCall,
    ToolContext,
    ToolResult,
    Update,
    Usage,
    buffered,
    live,
    tool,
)
from agent_pipeline.testing import ScriptedClient
from tests.support.model_server import Say, call


def ping():
    return "pong"


PING = ToolCall("1", "ping", {})


def noting(log, label):
    @live
    async def note(ctx, call_next):
        log.append(label)
        return await call_next(ctx)

    return note


async def test_a_response_holds_what_the_run_added(model, ask):
    model.script(Say("Let me see. ", [("ping", {}, "c")]), "Pong.")
    response = await ask(Agent(client=model.client(), instructions="Be brief.", tools=[ping]), "Ping?")
    assert response.messages == (
        Message("assistant", ["Let me see. ", ToolCall("c", "ping", {})]),
        Message("tool", ToolResult("c", "pong")),
        Message("assistant", "Pong."),
    )
    assert (response.text, response.status, response.usage) == ("Pong.", "completed", Usage(20, 10))
    assert model.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}


async def test_a_stream_gives_each_part_once_and_in_order():
    agent = Agent(ScriptedClient([Reasoning("hm"), "One two", PING], "Done"), tools=[ping])
    async with agent.stream("go") as stream:
        parts = [update.part async for update in stream]
    assert parts == [Reasoning("hm"), Text("One"), Text(" two"), PING, ToolResult("1", "pong"), Text("Done")]


async def test_a_stream_is_asked_for_only_when_someone_listens(model, ask, request):
    model.script("hi")
    await ask(Agent(model.client()), "go")
    assert model.requests[0].get("stream", False) == ("streamed" in request.node.name)


async def test_a_slow_listener_holds_the_run_back():
    class Flood:
        sent = 0

        async def get_response(self, ctx):
            for self.sent in range(1000):
                await ctx.emit(Update(Text("x")))
            return ChatResponse([Message("assistant", "x" * 1000)])

    client = Flood()
    async with Agent(client).stream("go") as stream:
        await anext(stream)
        await asyncio.sleep(0.02)
        assert client.sent < 100
        assert len([update async for update in stream]) == 999


async def test_a_stream_gives_its_updates_before_its_error():
    updates = []
    with pytest.raises(ModelError, match="down") as caught:
        async with Agent(ScriptedClient(PING, ModelError("down")), tools=[ping]).stream("go") as stream:
            async for update in stream:
                updates.append(update.part)
    assert updates == [PING, ToolResult("1", "pong")]
    assert stream.response is caught.value.response
    assert (stream.response.status, len(stream.response.messages)) == ("failed", 2)


async def test_misusing_a_stream_is_explained():
    stream = Agent(ScriptedClient("hi")).stream("go")
    with pytest.raises(AgentError, match="async with"):
        aiter(stream)
    async with stream:
        with pytest.raises(AgentError, match="has not ended"):
            stream.response  # noqa: B018
    assert stream.response.status == "cancelled"


async def test_an_answer_cut_by_the_token_limit_is_returned(model, ask):
    model.script(Say("Once upon", finish_reason="length"))
    response = await ask(Agent(model.client()), "go")
    assert (response.text, response.finish_reason) == ("Once upon", "length")


async def test_one_agent_serves_many_runs_at_once(ask):
    def whoami(context: ToolContext):
        return context.user

    def reply(ctx):
        return ctx.messages[-1].tool_results[0].text if len(ctx.messages) > 1 else ToolCall("1", "whoami", {})

    agent = Agent(ScriptedClient(reply, repeat=True), tools=[whoami], limits=Limits(model_calls=2))
    users = [f"user{n}" for n in range(50)]
    assert [
        response.text for response in await asyncio.gather(*(ask(agent, "?", user=user) for user in users))
    ] == users


async def test_a_runs_options_override_the_agents_field_by_field(model):
    model.script("ok")
    agent = Agent(
        model.client(), options=ChatOptions(temperature=1, reasoning_effort="low", extra={"seed": 1, "top_p": 1})
    )
    await agent.run("go", options=ChatOptions(temperature=0, extra={"seed": 2}))
    sent = model.requests[0]
    assert (sent["temperature"], sent["reasoning_effort"], sent["seed"], sent["top_p"]) == (0, "low", 2, 1)


class City(BaseModel):
    name: str
    people: int


OSLO = '{"name": "Oslo", "people": 700000}'


async def test_an_invalid_output_goes_back_for_repair(model, ask):
    model.script('{"name": "Oslo"}', f"```json\n{OSLO}\n```")
    response = await ask(Agent(model.client()), "go", output_type=City)
    assert response.output == City(name="Oslo", people=700000)
    assert "people: Field required" in model.requests[1]["messages"][-1]["content"]
    assert model.requests[0]["response_format"]["json_schema"]["schema"]["required"] == ["name", "people"]


async def test_an_output_that_is_nested_absurdly_deep_goes_back_for_repair(model, ask):
    model.script("[" * 100_000, '{"value": [1]}')
    assert (await ask(Agent(model.client()), "go", output_type=list[int])).output == [1]


async def test_repairs_are_bounded(model, ask):
    model.always = "Oslo"
    with pytest.raises(ModelError, match="no valid City after 2 repairs") as caught:
        await ask(Agent(model.client()), "go", output_type=City)
    assert (len(model.requests), caught.value.response.text) == (3, "Oslo")


@dataclass
class Node:
    children: list["Node"]


@pytest.mark.parametrize(
    ("kind", "answer", "output"),
    [
        (list[int], '{"value": [1]}', [1]),
        (list[int], "[1]", [1]),
        (str, "plain", "plain"),
        (str, '{"value": "a"}', "a"),
        (bool, '{"value": false}', False),
        (Node, '{"children": []}', Node([])),
    ],
)
async def test_any_type_can_be_the_output_and_is_asked_for_as_an_object(kind, answer, output):
    client = ScriptedClient(answer)
    assert (await Agent(client).run("go", output_type=kind)).output == output
    assert client.requests[0].output_format.schema["type"] == "object"


async def test_the_output_follows_a_rewritten_answer(ask):
    @buffered
    async def hide(ctx, call_next):
        response = await call_next(ctx)
        return response.with_text(response.text.replace("Oslo", "***"))

    response = await ask(Agent(ScriptedClient(OSLO), middleware=[hide]), "go", output_type=City)
    assert response.output.name == "***"


class Clerk(Agent):
    name = "clerk"
    instructions = "Be a clerk."

    def __init__(self, desk, **settings):
        super().__init__(**settings)
        self.desk = desk

    @tool
    def where(self, floor: int) -> str:
        """Say where the clerk sits."""
        return f"{self.desk}/{floor}"

    async def run(self, input, **kwargs):
        return await super().run(f"Please: {input}", **kwargs)


async def test_a_subclass_has_settings_tools_and_its_own_run(model, ask):
    model.script(call("where", floor=2), "ok")
    first, _second = Clerk("A", client=model.client(), tools=[ping]), Clerk("B", client=model.client())
    await ask(first, "go")
    assert [message["content"] for message in model.requests[0]["messages"]] == ["Be a clerk.", "Please: go"]
    assert [item["function"]["name"] for item in model.requests[0]["tools"]] == ["where", "ping"]
    assert (first.name, model.tool_results()) == ("clerk", ["A/2"])


async def test_an_override_counts_as_live():
    class Rewriting(Agent):
        async def run(self, input, **kwargs):
            return (await super().run(input, **kwargs)).with_text(input)

    async with Rewriting(ScriptedClient("one")).stream("one more") as stream:
        assert [update.text async for update in stream] == ["one", " more"]
    with pytest.raises(AgentError, match="differs from the text already streamed"):
        async with Rewriting(ScriptedClient("one")).stream("two") as stream:
            [update async for update in stream]


async def test_given_middleware_goes_outside_that_of_the_class():
    log = []

    class Guarded(Agent):
        middleware = (noting(log, "class"),)

    await Guarded(ScriptedClient("ok"), middleware=[noting(log, "given")]).run("go")
    assert log == ["given", "class"]


async def test_with_middleware_wraps_the_whole_agent_and_leaves_it_unchanged(ask):
    @live
    async def enrich(ctx, call_next):
        return await call_next(ctx.add(instructions="More.", messages="Fact.", tools=[ping]))

    client = ScriptedClient("ok", repeat=True)
    clerk = Clerk("A", client=client)
    wrapped = clerk.with_middleware(enrich)
    await ask(wrapped, "go", session="s")
    await ask(clerk, "on", session="s")
    first, second = client.requests
    assert (wrapped.name, first.instructions, len(first.tools)) == ("clerk", "Be a clerk.\n\nMore.", 2)
    assert [message.text for message in first.messages] == ["Fact.", "Please: go"]
    assert (second.instructions, len(second.tools)) == ("Be a clerk.", 1)
    assert [message.text for message in second.messages] == ["Please: go", "ok", "Please: on"]


async def test_an_agent_is_a_tool_for_another(model, ask):
    client = ScriptedClient("Sunny today")
    expert = Agent(client, name="weather expert", description="Knows the weather.")
    model.script(call("weather_expert", input="Oslo?"), "ok")
    response = await ask(Agent(model.client(), tools=[expert.as_tool()]), "go", session="s", user="alice", deps=1)
    assert model.requests[0]["tools"][0]["function"]["description"] == "Knows the weather."
    assert (model.tool_results(), response.usage) == (["Sunny today"], Usage(21, 12))
    assert (client.requests[0].user, client.requests[0].deps, client.requests[0].session) == ("alice", 1, None)


async def test_a_setting_changed_later_holds_and_keeps_the_history():
    agent, second = Agent(ScriptedClient("one")), ScriptedClient("two")
    await agent.run("a", session="s")
    agent.client, agent.instructions = second, "New."
    await agent.run("b", session="s")
    assert (second.requests[0].instructions, len(second.requests[0].messages)) == ("New.", 3)


async def test_the_agents_guards_go_outside_those_of_a_chat_client():
    log = []
    client = ChatClient(
        ScriptedClient(PING, repeat=True),
        chat_middleware=[noting(log, "client chat")],
        function_middleware=[noting(log, "client function")],
        limits=Limits(model_calls=2),
    )
    guards = {"chat_middleware": [noting(log, "chat")], "function_middleware": [noting(log, "function")]}
    with pytest.raises(LimitError, match="1 model calls"):
        await Agent(client, tools=[ping], limits=Limits(model_calls=1), **guards).run("go")
    assert log == ["chat", "client chat", "function", "client function"]
    with pytest.raises(LimitError, match="2 model calls"):
        await Agent(client, tools=[ping], limits=Limits(model_calls=9)).run("go")
    assert log.count("chat") == 1


async def test_a_loop_hidden_in_a_client_cannot_bypass_a_guard():
    class Delegating:
        def __init__(self, **settings):
            self.get_response = ChatClient(ScriptedClient(PING, "ok"), **settings).get_response

    log = []
    await Agent(Delegating(), tools=[ping], function_middleware=[noting(log, "agent")]).run("go")
    assert log == ["agent"]
    with pytest.raises(ValueError, match="wrapped in another"):
        await Agent(Delegating(function_middleware=[noting(log, "hidden")])).run("go")


async def test_layers_stack_by_hand(ask):
    log = []
    loop = FunctionInvocationLayer(ChatMiddlewareLayer(ScriptedClient(PING, "ok", repeat=True), [noting(log, "call")]))
    client = ChatMiddlewareLayer(loop, [noting(log, "loop")])
    agent = Agent(client, tools=[ping], wrap_client=False)
    response = await ask(agent, "go", session="s")
    assert (log, response.usage, len(await agent.history.get_messages("s"))) == (
        ["loop", "call", "call"],
        Usage(2, 2),
        4,
    )
    stack = AgentTelemetryLayer(AgentMiddlewareLayer(RawAgent(client), [noting(log, "run")]))
    assert (await stack.respond(AgentContext("go"))).text == "ok"


async def test_an_unwrapped_raw_client_runs_no_tools_but_has_history(ask):
    agent = Agent(ScriptedClient(PING), tools=[ping], wrap_client=False)
    assert (await ask(agent, "go", session="s")).messages == (Message("assistant", PING),)
    assert len(await agent.history.get_messages("s")) == 2


async def test_a_new_kind_of_agent_is_one_method(ask):
    class Echo:
        async def respond(self, ctx):
            return AgentResponse([Message("assistant", ctx.messages[0].text)])

    assert (await ask(BaseAgent(Echo()), "[1]", output_type=list[int])).output == [1]
    with pytest.raises(ModelError, match="not a valid City"):
        await ask(BaseAgent(Echo()), "no", output_type=City)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"client": None}, "needs a client"),
        ({"client": object()}, "get_response"),
        ({"instruction": "x"}, "Unknown setting 'instruction'"),
        ({"instructions": ["x"]}, "takes a str"),
        ({"options": {"temperature": 0}}, "takes a ChatOptions"),
        ({"context_providers": [ping]}, "instances of ContextProvider"),
        ({"middleware": ["x"]}, "not a middleware"),
        ({"wrap_client": False, "chat_middleware": [ping]}, "wrap_client=False"),
        ({"wrap_client": False, "function_middleware": [ping]}, "wrap_client=False"),
        ({"wrap_client": False, "limits": Limits()}, "wrap_client=False"),
    ],
)
def test_a_wrong_setting_is_named(settings, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Agent(**{"client": ScriptedClient()} | settings)


@pytest.mark.parametrize(
    ("input", "kwargs", "complaint"),
    [
        ([], {}, "input is empty"),
        (None, {}, "not of NoneType"),
        ([{"role": "user"}], {}, "not of dict"),
        ("go", {"sesion": "s"}, "Unknown argument 'sesion'"),
        ("go", {"session": 7}, "session= takes a string"),
        ("go", {"user": ""}, "user= takes a string"),
    ],
)
async def test_a_wrong_argument_is_named(ask, input, kwargs, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        await ask(Agent(ScriptedClient()), input, **kwargs)


async def test_run_sync_inside_a_loop_says_what_to_do():
    with pytest.raises(AgentError, match=r"await agent\.run"):
        Agent(ScriptedClient()).run_sync("go")


async def test_an_override_may_give_arguments_however_the_agent_is_reached(ask):
    class Cities(Agent):
        async def run(self, input, **kwargs):
            return await super().run(input, output_type=City, **kwargs)

    assert (await ask(Cities(ScriptedClient(OSLO)).with_middleware(), "go")).output.name == "Oslo"


async def test_every_form_of_method_is_a_tool_and_an_override_keeps_the_settings():
    class Base(Agent):
        class Form(BaseModel):
            size: int

        @tool(requires_approval=True)
        def delete(self): ...

        @tool
        def dropped(self): ...

        @staticmethod
        @tool
        def static(form: "Form"):
            return form.size

        @classmethod
        @tool
        def which(cls):
            return cls.__name__

    class Derived(Base):
        dropped = None

        def delete(self):
            return "derived"

    client = ScriptedClient("ok")
    await Derived(client).run("go")
    tools = {tool.name: tool for tool in client.requests[0].tools}
    assert (sorted(tools), tools["delete"].requires_approval) == (["delete", "static", "which"], True)
    assert [await tools[name].invoke({}) for name in ("delete", "which")] == ["derived", "Derived"]
    assert await tools["static"].invoke({"form": {"size": 1}}) == 1


async def test_a_subclass_may_be_a_dataclass_and_have_its_own_history():
    @dataclass
    class Diary(Agent):
        client: object
        history: list

    diary = Diary(ScriptedClient("ok"), ["monday"])
    assert ((await diary.run("go", session="s")).text, diary.history) == ("ok", ["monday"])


def test_a_property_cannot_swallow_a_guard():
    class Computed(Agent):
        function_middleware = property(lambda self: [])

    with pytest.raises(TypeError, match="is a property"):
        Computed(ScriptedClient(), function_middleware=[ping])
