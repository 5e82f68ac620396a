import json

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.schedule import SECONDS_PER_DAY
from harken.store import grants, revocations
from harken.store.grants import Grant, GrantScope
from harken.store.id_inventory import IdInventory
from harken.store.text_locations import TextLocation


async def add_grant(tx, *, per_day=3, routine="routine"):
    await grants.add_grant(
        tx, Grant("send_mail", GrantScope("exactly", ("a@example.org",)), per_day, routine, "digest")
    )
    (grant,) = await grants.list_matching_grants(tx, routine, "send_mail")
    return grant


@pytest.mark.parametrize(
    ("scope", "target", "is_covered"),
    [
        (GrantScope("exactly", ("/a/b",)), "/a/b", True),
        (GrantScope("exactly", ("/a/b",)), "/a/b/c", False),
        (GrantScope("folder", ("/a/b",)), "/a/b/c/d", True),
        (GrantScope("folder", ("/a/b",)), "/a/bc", False),
        (GrantScope("glob", ("/a/*.pdf",)), "/a/b.pdf", True),
        (GrantScope("glob", ("/a/*.pdf",)), "/a/b/c.pdf", False),
    ],
)
def test_scope_contains_only_its_targets(scope, target, is_covered):
    assert scope.contains(target) is is_covered


async def test_grant_matches_only_its_routine_and_operation(tx):
    await add_grant(tx)
    assert await grants.list_matching_grants(tx, None, "send_mail") == []
    assert await grants.list_matching_grants(tx, "other", "send_mail") == []
    assert await grants.list_matching_grants(tx, "routine", "reply_mail") == []


async def test_limit_counts_each_call_once_for_24_hours(tx):
    grant = await add_grant(tx, per_day=3)
    uses = [("1.0", 2), ("1.0", 2), ("1.1", 2), ("1.2", 1), ("1.3", 1)]
    assert [await grants.consume_quota(tx, grant, call, amount) for call, amount in uses] == [
        True,
        True,
        False,
        True,
        False,
    ]
    await tx.execute("UPDATE grant_uses SET created = created - ?", SECONDS_PER_DAY + 1)
    assert await grants.consume_quota(tx, grant, "1.4", 3)


async def test_revoked_grant_is_recorded_and_cannot_be_used(tx, tmp_path):
    grant = await add_grant(tx)
    assert await grants.revoke_grant(tx, grant.id) == grant
    assert not await grants.consume_quota(tx, grant, "1.0", 1)
    (record,) = revocations.read_records(Home(tmp_path / "home")).values()
    assert record.grants == [(grant.id, grant.created_at)]
    with pytest.raises(HarkenError):
        await grants.revoke_grant(tx, grant.id)


async def test_new_grant_replaces_an_equal_one_of_an_earlier_version(tx):
    stored_scope = '{"kind": "exactly", "values": ["a@example.org"]}'
    sql = "INSERT INTO grants (operation, reach, routine, per_day, created) VALUES ('send_mail', ?, 'routine', 1, 1)"
    await tx.execute(sql, stored_scope)
    assert (await add_grant(tx, per_day=5)).daily_limit == 5


def test_revocation_record_keeps_its_stored_keys(tmp_path):
    home = Home(tmp_path).create()
    erasure = revocations.Erasure([(1, 1.5)], [(2, 2.5)], [TextLocation("steps", (3, 3.5), 9, 1, 4)], is_scoped=False)
    record = revocations.RevocationRecord([(4, 4.5)], erasure, [IdInventory("grants", 7, [(2, 3)], [(1, 0.5)])])
    revocations.append_record(home, record)

    ((name, loaded_record),) = revocations.read_records(home).items()

    assert loaded_record == record
    assert json.loads((home.revocations / name).read_text()) == {
        "grants": [[4, 4.5]],
        "erasure": {
            "memories": [[1, 1.5]],
            "runs": [[2, 2.5]],
            "subjects": [{"table": "steps", "row": [3, 3.5], "value_length": 9, "start": 1, "end": 4}],
            "related_texts": [],
            "is_scoped": False,
        },
        "inventories": [{"table": "grants", "last_id": 7, "deleted_ranges": [[2, 3]], "samples": [[1, 0.5]]}],
    }
    (home.revocations / name).write_text('{"grants": ["4"]}')
    with pytest.raises(HarkenError):
        revocations.read_records(home)
