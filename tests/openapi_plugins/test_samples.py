import pytest

from tests.support.model_server import call
from tests.support.programs import run_sample


def test_the_agent_turns_on_the_light(model):
    model.script(call("lights-change_light_state", id=3, isOn=True), "It is on.")
    answer, light = run_sample("openapi_agent.py", model=model).splitlines()
    assert answer == "It is on."
    assert "'isOn': True" in light
    assert '"isOn":true' in model.tool_results()[0]


@pytest.mark.parametrize(
    ("name", "text", "times"),
    [
        ("editing", "\nhttps://staging.shop.example/customers/7/orders?status=open\n", 1),
        ("payloads", '{"item":"lamp","address":{"city":"Eger"}}', 4),
        (
            "choosing",
            "waits\nshop-getInvoice ['id', 'region'] runs\nhttps://eu.shop.example/v1/customers/ada/orders",
            1,
        ),
        ("credentials", "the-key - -\nadas-key - -\n- Bearer fresh-token -\n- - ", 1),
        ("streams", "{'stored': 12}", 1),
        ("references", "['isOn', ", 2),
        ("references", "cannot be followed", 2),
    ],
)
def test_the_sample_prints(name, text, times):
    assert run_sample(f"openapi_{name}.py").count(text) == times
