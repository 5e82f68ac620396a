"""Find a daemon's notices by their fields, so that a test does not depend on their wording."""

from harken.store.heartbeats import STATE_DESCRIPTIONS
from harken.store.notice_details import deserialize_notice_details


def list_failures(harken, name):
    """Return the notices that report a failure of the heartbeat `name`."""
    return [
        notice for notice in harken.list_notices("health") if "network" in notice["data"] and name in notice["title"]
    ]


def wait_for_failure(harken, name, timeout=30):
    """Wait until a notice reports a failure of the heartbeat `name`, and return the first one."""
    return harken.wait_until(lambda: list_failures(harken, name), timeout)[0]


def wait_for_recovery(harken, name, timeout=30):
    """Wait until a notice reports the recovery of the heartbeat `name`, and return the first one."""

    def list_recoveries():
        return [
            notice for notice in harken.list_notices("health") if "ends" in notice["data"] and name in notice["title"]
        ]

    return harken.wait_until(list_recoveries, timeout)[0]


def assert_reported_once(harken, name, state="failed"):
    """Assert that the only health notices are one for the heartbeat `name` in `state` and one for its recovery."""
    failure, recovery = harken.list_notices("health")
    assert_title_names_state(failure["title"], name, state)
    assert name in recovery["title"]
    assert recovery["data"]["ends"] == [failure["id"]]


def assert_title_names_state(title, name, state):
    """Assert that the notice title `title` reports the heartbeat `name` in `state`."""
    assert name in title
    assert STATE_DESCRIPTIONS[state] in title


def list_notices_by_key(harken, key_prefix):
    """Return the notices whose key starts with `key_prefix`, oldest first."""
    return [notice for notice in harken.list_notices() if (notice["key"] or "").startswith(key_prefix)]


def find_recovery_notice(harken, failure_notice):
    """Return the health notice that reports the recovery from `failure_notice`, or None."""
    for notice in harken.list_notices("health"):
        if failure_notice["id"] in (deserialize_notice_details(notice["data"]).recovered_notice_ids or ()):
            return notice
    return None


def list_bounce_notices(harken, status):
    """Return the notices that report a bounce with `status`, which is "failed" or "delayed"."""
    return [notice for notice in harken.list_notices("message") if notice["data"].get("bounce") == status]
