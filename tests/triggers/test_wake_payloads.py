"""The stored JSON form of wake payloads."""

from dataclasses import replace

import pytest

from harken.security.taint import Taint
from harken.store import wake_types, wakes
from harken.store.wake_types import deserialize_payload


@pytest.mark.parametrize(
    ("trigger", "data", "expected_type"),
    [
        ("mail", {"uid": 1, "from": "A <a@b>", "recipients": ["c@d"], "bulk": False}, wake_types.MailPayload),
        ("mail", {"account": "work", "message_id": "<1@b>", "source": "local only: x"}, wake_types.BouncePayload),
        ("mail", {"remark": "Unreadable."}, wake_types.Payload),
        ("missing", {"job": 1, "source": None, "void": True}, wake_types.TimerPayload),
        ("timer", {}, wake_types.Payload),
        ("subtask", {"steps": 2, "seconds": 1.5, "only": [], "workflow": ""}, wake_types.DelegationPayload),
        ("sensor", {"value": {"nested": [1]}, "output": ""}, wake_types.Payload),
    ],
)
def test_round_trip_keeps_unknown_and_missing_keys(trigger, data, expected_type):
    payload = deserialize_payload(trigger, data)
    assert type(payload) is expected_type
    assert payload.serialize() == data
    assert replace(payload, category="bill").serialize() == data | {"category": "bill"}


@pytest.mark.parametrize(
    ("payload", "expected_json"),
    [
        (wake_types.OwnerPayload(), {}),
        (wake_types.OwnerPayload(notice_id=3, requests_plan=True), {"notice": 3, "plan": True}),
        (wake_types.OwnerPayload(attached_paths=("/a",)), {"files": ["/a"], "local": False}),
        (wake_types.BackgroundResultPayload(), {"echo": False}),
        (wake_types.FilePayload(path="/a", check_output="x"), {"path": "/a", "output": "x", "public": False}),
        (wake_types.Payload(taint=Taint("x", local_only=True)), {"source": "local only: x"}),
    ],
)
def test_new_payload_has_the_released_keys(payload, expected_json):
    assert payload.serialize() == expected_json


def test_outside_wake_without_a_source_is_tainted_by_its_summary():
    assert wakes.deserialize_wake({"trigger": "sensor", "summary": "Hot", "outside": True}).taint == Taint("Hot")
    assert wakes.deserialize_wake({"trigger": "webhook", "summary": "Call", "facts": {"source": "x"}}).taint is None
