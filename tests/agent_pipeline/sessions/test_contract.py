import pytest

from agent_pipeline import InMemoryHistoryProvider, Message
from agent_pipeline.testing.history import HistoryContract
from tests.support.programs import run_python
from tests.support.stores import TwoMethodStore, open_store


class TestInMemory(HistoryContract):
    def make_store(self):
        return InMemoryHistoryProvider()


class TestTwoMethods(HistoryContract):
    def make_store(self):
        return TwoMethodStore()


class TestShared(HistoryContract):
    @pytest.fixture(autouse=True)
    def keep_address(self, address):
        self.address = address

    def make_store(self):
        return open_store(self.address)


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
    ("faulty", "test"),
    [
        (DropsMetadata, "test_nothing_of_a_message_is_lost"),
        (DropsMetadata, "test_a_session_serves_only_its_owner"),
        (Overwrites, "test_messages_are_appended_in_order"),
        (IgnoresCase, "test_sessions_are_kept_apart"),
        (LocksNothing, "test_runs_take_turns"),
    ],
)
def test_the_contract_finds_faults(faulty, test):
    contract = HistoryContract()
    contract.make_store = faulty
    with pytest.raises(AssertionError, match="Expected"):
        getattr(contract, test)()


def test_the_contract_needs_no_pytest():
    assert run_python("-c", "import sys, agent_pipeline.testing.history; print('pytest' in sys.modules)") == "False\n"
