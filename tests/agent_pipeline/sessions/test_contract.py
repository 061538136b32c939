import pytest

from agent_pipeline import Message
from agent_pipeline.testing.history import check_history
from tests.support.programs import run_python
from tests.support.stores import TwoMethodStore


async def test_the_built_in_stores_keep_the_contract(built_in):
    await check_history(built_in)


async def test_a_store_with_two_methods_keeps_the_contract():
    await check_history(TwoMethodStore())


class DropsMetadata(TwoMethodStore):
    async def save_messages(self, session, messages):
        await super().save_messages(session, [Message(message.role, message.parts) for message in messages])


class Overwrites(TwoMethodStore):
    async def save_messages(self, session, messages):
        self.lines.pop(session, None)
        await super().save_messages(session, messages)


class IgnoresCase(TwoMethodStore):
    async def save_messages(self, session, messages):
        await super().save_messages(session.lower(), messages)


class LocksNothing(TwoMethodStore):
    def lock(self, session):
        return super().lock(object())


@pytest.mark.parametrize(
    ("faulty", "rule"),
    [
        (DropsMetadata, "all of message.to_dict"),
        (Overwrites, "appends"),
        (IgnoresCase, "two sessions"),
        (LocksNothing, "one run at a time"),
    ],
)
async def test_the_contract_finds_faults(faulty, rule):
    with pytest.raises(AssertionError, match=rule):
        await check_history(faulty())


def test_the_contract_needs_no_pytest():
    assert run_python("-c", "import sys, agent_pipeline.testing.history; print('pytest' in sys.modules)") == "False\n"
