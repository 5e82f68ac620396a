import asyncio
from types import SimpleNamespace

import pytest

from harken.config import loader
from harken.integrations.mail import imap_connection, imap_read
from harken.integrations.mail.account_watcher import AccountWatcher
from harken.integrations.mail.folder_sync import WITHHELD_WARNING
from harken.net.credentials import Credential
from harken.parts import supervisor
from harken.parts.health import HealthMonitor
from harken.store import heartbeats, notices
from harken.triggers.intake import Intake
from tests.support.dovecot import build_mail
from tests.support.imap_proxy import ImapProxy
from tests.support.notices import wait_for_recovery

FOLDERS_SETTING = 'folders = ["INBOX", "Bills", "Büro"]'


@pytest.fixture
def list_subjects(harken, dovecot):
    with dovecot.connect() as client:
        client.create_folder("Bills")
        client.create_folder("Büro")
    harken.configure(dovecot.table(extra=FOLDERS_SETTING))
    harken.write_skill("post", wake={"mail": "all"}, say="{subject}")
    return lambda: [notice["title"] for notice in harken.list_notices("message")]


@pytest.fixture
def proxy(harken, dovecot, list_subjects):
    server = ImapProxy(dovecot)
    harken.configure(dovecot.table(port=server.port))
    yield server
    server.close()


@pytest.fixture
async def fast_trigger(harken, dovecot, list_subjects, db, monkeypatch):
    """Run the trigger and its supervisor in this process, with short timeouts."""
    monkeypatch.setenv("HARKEN_SECRET_MAIL_PERSONAL", "pw")
    monkeypatch.setattr(imap_connection, "PROBE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(imap_connection, "CONNECT_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(supervisor, "MAX_BACKOFF_SECONDS", 0.2)
    config = loader.load_config(harken.home)
    health = HealthMonitor(db, lambda: None)
    trigger = AccountWatcher(Intake(harken.home, db, health, lambda: None, config), "personal", config.mail["personal"])
    trigger.failure_grace_seconds = 1
    trigger_supervisor = supervisor.Supervisor(health, lambda error: False)
    await trigger_supervisor.reconcile_components([trigger])

    async def wait_for_state(state):
        async with asyncio.timeout(30):
            while True:
                heartbeat = await heartbeats.find_heartbeat(db, trigger.name)
                if heartbeat and heartbeat.state == state:
                    return heartbeat
                trigger.tick()
                await asyncio.sleep(0.1)

    async def assert_one_failure_and_recovery():
        notice_ids = await db.fetch_column("SELECT id FROM notices ORDER BY id")
        failure, recovery = [await notices.get_notice(db, notice_id) for notice_id in notice_ids]
        assert all(notice.kind == "health" and trigger.name in notice.title for notice in (failure, recovery))
        assert recovery.details.recovered_notice_ids == (failure.id,)

    await wait_for_state("ok")
    yield SimpleNamespace(
        wait_for_state=wait_for_state, assert_one_failure_and_recovery=assert_one_failure_and_recovery
    )
    await trigger_supervisor.stop()


def test_dropped_connections_lose_no_mail_and_raise_no_health_notice(harken, dovecot, list_subjects):
    harken.start().wait_for_heartbeat("mail.personal")
    for iteration in range(3):
        dovecot.deliver(build_mail(f"{iteration} before"))
        dovecot.disconnect_user()
        dovecot.deliver(build_mail(f"{iteration} after"))
        harken.wait_for_notice(f"{iteration} after")
    assert list_subjects() == [f"{iteration} {when}" for iteration in range(3) for when in ("before", "after")]
    assert not harken.list_notices("health")


def test_outage_and_recovery_raise_one_notice_each(harken, dovecot, list_subjects):
    harken.start().wait_for_heartbeat("mail.personal")
    dovecot.stop()
    harken.wait_for_notice("`port`", "health", timeout=60)
    dovecot.start()
    dovecot.deliver(build_mail("gap"), folder="Bills")
    harken.call("reload")  # This skips the backoff before the next attempt.
    wait_for_recovery(harken, "mail.personal")
    assert list_subjects() == ["gap"]
    assert len(harken.list_notices("health")) == 2


async def test_probe_detects_suspended_server_and_trigger_recovers(dovecot, fast_trigger):
    dovecot.suspend()
    assert "`port`" in (await fast_trigger.wait_for_state("failed")).remediation
    dovecot.resume()
    await fast_trigger.wait_for_state("ok")
    await fast_trigger.assert_one_failure_and_recovery()


@pytest.mark.parametrize("change", ["delete", "rename"])
async def test_removed_folder_is_reported_until_recreated(dovecot, fast_trigger, change):
    with dovecot.connect() as client:
        if change == "delete":
            client.delete_folder("Bills")
        else:
            client.rename_folder("Bills", "Paid")
        assert "'Bills'" in (await fast_trigger.wait_for_state("failed")).detail
        client.create_folder("Bills")
    await fast_trigger.wait_for_state("ok")
    await fast_trigger.assert_one_failure_and_recovery()


async def test_probe_detects_change_and_leaves_connection_usable(harken, dovecot, list_subjects):
    account = loader.load_config(harken.home).mail["personal"]
    async with imap_connection.connect("mail.personal", account, Credential("pw")) as connection:
        statuses = {name: await connection.run(imap_read.examine_folder, name) for name in account.folders}
        assert await connection.is_unchanged(statuses)
        dovecot.deliver(build_mail("new"), folder="Bills")
        assert not await connection.is_unchanged(statuses)
        assert (await connection.run(imap_read.examine_folder, "Bills")).message_count == 1


def test_a_body_that_is_withheld_once_is_fetched_again(harken, dovecot, proxy, model):
    harken.write_skill("post", wake={"mail": "all"})
    empty_responses = iter(["OK done"])
    proxy.intercept_command = lambda command: "BODY.PEEK[]" in command and next(empty_responses, None)
    harken.start().wait_for_heartbeat("mail.personal")
    dovecot.deliver(build_mail("shy", "The real words."))
    assert len(harken.wait_for_runs()) == 1
    assert "The real words." in model.requests[0].prompt
    assert next(empty_responses, None) is None


@pytest.mark.parametrize("reply", ["OK done", "NO It cannot be converted"])
def test_withheld_bodies_are_reported_after_max_attempts(harken, dovecot, list_subjects, proxy, reply):
    proxy.intercept_command = lambda command: "BODY.PEEK[]" in command and reply
    harken.start().wait_for_heartbeat("mail.personal")
    harken.stop()
    dovecot.deliver(*(build_mail(f"shy {number}") for number in range(5)))
    assert WITHHELD_WARNING in harken.start().wait_for_notice("shy 4")["body"]
    assert (len(list_subjects()), harken.list_notices("health")) == (5, [])


def test_withheld_headers_are_reported_and_not_treated_as_deletion(harken, dovecot, list_subjects, proxy):
    harken.write_skill("post", wake={"mail": {"subject": "invoice"}}, say="{subject}")
    fetch_commands = []

    def withhold_first_message(command):
        if " FETCH 1 " not in command:
            return None
        fetch_commands.append(command)
        return "OK done"

    proxy.intercept_command = withhold_first_message
    harken.start().wait_for_heartbeat("mail.personal")
    dovecot.deliver(build_mail("invoice one"))
    report = harken.wait_for_notice(WITHHELD_WARNING)
    assert all(value in report["title"] for value in ("1 mail ", "INBOX", "mail.personal"))
    dovecot.deliver(build_mail("invoice two"))
    harken.wait_for_notice("invoice two")
    assert len(fetch_commands) == 4  # Three attempts for the wake, and one for the index.


def test_password_echoed_by_server_is_redacted(harken, proxy):
    harken.env["HARKEN_SECRET_MAIL_PERSONAL"] = "open-sesame"
    proxy.intercept_command = lambda command: " LOGIN " in command and f"BAD Not understood: {command}"
    notice_body = harken.start().wait_for_notice("Not understood", "health")["body"]
    assert "sesame" not in notice_body + harken.log
