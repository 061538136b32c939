"""The samples of teams and workflows, against a scripted model."""

import json

from tests.support.model_server import call
from tests.support.programs import run_sample


def inputs(model):
    return [request["messages"][-1]["content"] for request in model.requests]


def test_handoff(model):
    model.script(call("transfer_to_billing"), call("refund", order=7), "It is refunded.", "In 3 days.")
    assert run_sample("multi_agent/handoff.py", model=model) == "billing: It is refunded.\nbilling: In 3 days.\n"
    assert "You work in billing" in model.requests[-1]["messages"][0]["content"]


def test_sequence(model):
    assert run_sample("multi_agent/sequence.py", model=model.script("Outline", "Article", "Thé")) == "Thé\n"
    assert inputs(model) == ["Green tea", "Outline", "Article"]


def test_fan_out(model):
    def opinion(request):
        return request["messages"][0]["content"].split(" in ")[1]

    assert run_sample("multi_agent/fan_out.py", model=model.script(opinion, opinion, opinion, "No.")) == "No.\n"
    assert inputs(model)[-1] == "law: law,\n\nmarketing: marketing,\n\nfinance: finance,"


def test_writer_critic(model):
    model.script("Hot.", '{"is_good": false, "advice": "How fast?"}', "Hot in 60.", '{"is_good": true, "advice": ""}')
    assert run_sample("multi_agent/writer_critic.py", model=model) == "Hot in 60.\n"
    assert inputs(model)[2].endswith("Your last slogan: Hot.\nAdvice: How fast?")


def test_group_chat(model):
    model.script('{"value": "designer"}', "No need.", '{"value": "engineer"}', "Agreed.", '{"value": "nobody"}')
    output = run_sample("multi_agent/group_chat.py", model=model)
    assert output.splitlines()[1:] == ["designer: No need.", "engineer: Agreed."]
    assert inputs(model)[3].endswith("designer: No need.")


def test_planner(model):
    def work(request):
        return request["messages"][-1]["content"].upper()

    first, last = {"tasks": ["Oslo", "Bergen"], "answer": ""}, {"tasks": [], "answer": "Oslo."}
    model.script(json.dumps(first), work, work, json.dumps(last))
    assert run_sample("multi_agent/planner.py", model=model) == "Oslo.\n"
    assert inputs(model)[-1].endswith("Done: Oslo\nResult: OSLO\nDone: Bergen\nResult: BERGEN")


def test_a_review_goes_on_in_each_new_process(model, tmp_path):
    model.script("A long draft.", "Short.")
    reviews = [[], [], ["Be shorter."], ["ok"]]
    outputs = [run_sample("multi_agent/review.py", *review, model=model, cwd=tmp_path) for review in reviews]
    assert outputs == [*["To review: A long draft.\n"] * 2, "To review: Short.\n", "Published: Short.\n"]
    assert len(model.requests) == 2
