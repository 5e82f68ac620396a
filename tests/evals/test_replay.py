"""The risks and details of replayed operations."""

import pytest

from harken.common.home import Home
from harken.evals.case import Case
from harken.evals.replay import ReplayServers
from harken.operations.operation import Risk
from harken.registry.operations import load_operations
from harken.store.result_details import ChangeType, MailListing


async def load_replayed_operations(db, tmp_path, **results):
    case = Case.model_validate({"say": "Hello.", "results": results, "expect": {}})
    return await ReplayServers(Home(tmp_path / "home"), db, case).load_operations({})


@pytest.mark.parametrize(
    ("risk", "names"),
    [
        (Risk.READ, ["search_mail", "read_mail", "search_web", "browser_open", "browser_read"]),
        (Risk.WRITE, ["save_draft", "draft_reply", "flag_mail", "move_mail", "add_event", "change_event"]),
        (Risk.SENSITIVE, ["send_mail", "reply_mail", "browser_click", "browser_type"]),
    ],
)
async def test_replay_risk_follows_the_declared_effect(db, tmp_path, risk, names):
    operations = await load_replayed_operations(db, tmp_path)
    assert {name: (await operations[name].assess(None)).risk for name in names} == dict.fromkeys(names, risk)


async def test_replay_mode_keeps_the_real_assessment_or_function(db, tmp_path):
    operations = await load_replayed_operations(db, tmp_path)

    assert operations["list_events"] is load_operations()["list_events"]
    for name in ("fetch_url", "run_shell"):
        assert operations[name].assess is load_operations()[name].assess
        assert operations[name].function is not load_operations()[name].function


async def test_recorded_text_gets_details(db, tmp_path):
    operations = await load_replayed_operations(db, tmp_path, search_mail="id 1.7/INBOX | Mon | Ann | Rent")

    listing = await operations["search_mail"].function(None)
    draft = await operations["save_draft"].function(None)

    assert isinstance(listing.details, MailListing)
    assert [item.id for item in listing.details.items] == ["1.7/INBOX"]
    assert listing.taint is not None
    assert draft.details.types == {ChangeType.DRAFT_SAVED}
    assert draft.taint is None
