"""Which time limit applies to a run, and when it is too late to start one."""

import time
from types import SimpleNamespace

import pytest

from harken.store.step_types import ResponseStep
from harken.store.wake_types import DelegationPayload, OwnerPayload, TimerPayload
from harken.worker.run_deadlines import TimeLimit, get_time_limit, has_missed_start_deadline

DEFAULT_LIMIT = TimeLimit(600, "default")


@pytest.mark.parametrize(
    ("delegated_seconds", "skill_timeout", "expected_seconds"),
    [(None, None, 600), (None, 60, 60), (None, 900, 600), (200, None, 200), (200, 300, 200), (200, 100, 100)],
)
def test_skill_timeout_only_lowers_the_limit(delegated_seconds, skill_timeout, expected_seconds):
    payload = DelegationPayload(timeout_seconds=delegated_seconds) if delegated_seconds else OwnerPayload()
    context = SimpleNamespace(
        parent=object() if delegated_seconds else None,
        wakes=[SimpleNamespace(payload=payload)],
        skill=SimpleNamespace(name="report", terms=SimpleNamespace(timeout=skill_timeout)),
    )
    assert get_time_limit(context, DEFAULT_LIMIT).seconds == expected_seconds


@pytest.mark.parametrize(
    ("seconds_to_expiry", "has_response", "is_missed"),
    [(None, False, False), (3600, False, False), (-1, False, True), (-1, True, False)],
)
def test_expired_wake_skips_only_an_unstarted_run(seconds_to_expiry, has_response, is_missed):
    expires_at = None if seconds_to_expiry is None else time.time() + seconds_to_expiry
    responses = [ResponseStep(message={"parts": []})] if has_response else []
    context = SimpleNamespace(
        wakes=[SimpleNamespace(payload=TimerPayload(expires_at=expires_at))],
        journal=SimpleNamespace(list_steps=lambda step_type: responses),
    )
    assert has_missed_start_deadline(context) is is_missed
