"""A tool with only strings, numbers and booleans does without most of pydantic, and must not differ for that."""

from inspect import Parameter, Signature
from typing import Annotated

from hypothesis import given
from hypothesis import strategies as st

from agent_pipeline import ToolError, tool
from tests.support.programs import run_python

VALUES = {str: st.text(max_size=3), int: st.integers(), float: st.floats(allow_nan=False), bool: st.booleans()}
NAMES = st.sampled_from(["a", "title", "default", "type", "properties", "_b", "größe"])
KINDS_AND_DEFAULTS = st.one_of([st.tuples(st.just(k), st.just(Parameter.empty) | v) for k, v in VALUES.items()])
ARGUMENTS = st.one_of(*VALUES.values(), st.sampled_from([None, "3", "1.5", "yes", 2.0, [1], "[1]", {}, b"x"]))


def tool_with(parameters, annotate):
    def function(**arguments):
        """Do it."""

    function.__signature__ = Signature(
        [Parameter(n, Parameter.KEYWORD_ONLY, annotation=annotate(k), default=d) for n, (k, d) in parameters.items()]
    )
    return tool(function)


def outcome(subject, arguments):
    try:
        return repr(subject.check(arguments))
    except ToolError as error:
        return str(error)


@given(st.dictionaries(NAMES, KINDS_AND_DEFAULTS, max_size=4), st.data())
def test_the_schema_and_the_checks_are_pydantics(parameters, data):
    plain, by_pydantic = tool_with(parameters, lambda kind: kind), tool_with(parameters, lambda k: Annotated[k, None])
    assert plain.parameters == by_pydantic.parameters
    assert list(plain.parameters["properties"]) == list(parameters)
    fitting = {name: VALUES[kind] for name, (kind, _) in parameters.items()}
    for strategy in (st.fixed_dictionaries(fitting), st.dictionaries(NAMES, ARGUMENTS)):
        arguments = data.draw(strategy)
        assert outcome(plain, arguments) == outcome(by_pydantic, arguments)


def test_a_run_that_calls_such_a_tool_never_imports_pydantic():
    program = """
import sys
from agent_pipeline import Agent, ToolCall
from agent_pipeline.testing import ScriptedClient

def add(a: int, b: int = 1) -> int:
    return a + b

response = Agent(ScriptedClient(ToolCall("1", "add", {"a": "2"}), "Done."), tools=[add]).run_sync("Add.")
print(response.messages[1].tool_results[0].text, "pydantic" in sys.modules)
"""
    assert run_python("-c", program) == "3 False\n"
