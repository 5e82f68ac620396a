import pytest

from tests.support.dovecot import build_mail
from tests.support.model import call_operation

LANDLORD = "Landlord <landlord@example.com>"


def expire_deadlines(harken):
    """Move every deadline into the past. Call it while Harken is stopped."""
    harken.execute_sql("UPDATE jobs SET due = strftime('%s') - 5 WHERE due IS NOT NULL")


def wait_for_deadline_notices(harken):
    harken.wait_until(lambda: not harken.execute_sql("SELECT 1 FROM jobs WHERE due < strftime('%s') + 1"))
    return harken.list_notices("message")


@pytest.fixture
def mail_expectation(harken, model, dovecot):
    harken.configure(dovecot.table())
    model.queue_responses(call_operation("expect", by="Friday", text="Chase the landlord", mail_from="landlord"))
    harken.start().wait_for_heartbeat("mail.personal")
    (receipt,) = harken.ask("Tell me if the landlord has not answered by Friday")["receipts"]
    assert "mail from landlord" in receipt and "Fri" in receipt
    assert "- expect(" in model.requests[0].prompt
    yield
    assert len(model.requests) == 2


def test_unmet_expectation_fires_once_across_restart(harken, dovecot, mail_expectation):
    dovecot.deliver(build_mail("Other", sender="other@example.com"))
    dovecot.deliver(build_mail("Away", sender=LANDLORD, Auto_Submitted="auto-replied"))
    harken.kill()
    expire_deadlines(harken)
    assert "mail from landlord" in harken.start().wait_for_notice("Chase the landlord")["body"]
    harken.restart()
    assert len(wait_for_deadline_notices(harken)) == 1


def test_met_expectation_sends_no_notice(harken, dovecot, mail_expectation):
    dovecot.deliver(build_mail("Re: heating", sender=LANDLORD))
    harken.wait_until(lambda: not harken.call("reminders", limit=1))
    harken.restart()
    assert wait_for_deadline_notices(harken) == []


def test_mail_during_downtime_meets_expectation_after_deadline(harken, dovecot, mail_expectation):
    harken.kill()
    dovecot.deliver(build_mail("Re: heating", sender=LANDLORD))
    expire_deadlines(harken)
    assert wait_for_deadline_notices(harken.start()) == []


def test_deadline_waits_for_unreachable_mailbox(harken, dovecot, mail_expectation):
    harken.kill()
    dovecot.deliver(build_mail("Re: heating", sender=LANDLORD))
    dovecot.stop()
    expire_deadlines(harken)
    harken.start().wait_until(lambda: "Connection refused" in harken.log)
    dovecot.start()
    assert wait_for_deadline_notices(harken) == []


def test_missing_wakes_for_each_period_without_a_file(harken):
    harken.write_skill("backup", wake={"missing": {"files": "~/Documents/*.tar", "by": "0 9 1 1 *"}}, say="No backup!")
    (harken.documents / "old.tar").write_text("from before the routine")
    harken.start()
    for period, (file_arrives, expected_notice_count) in enumerate([(False, 1), (True, 1), (False, 2)]):
        harken.kill()
        if file_arrives:
            (harken.documents / "new.tar").write_text("x")
        harken.execute_sql("UPDATE jobs SET due = strftime('%s') - 10 + ?", period)
        assert len(wait_for_deadline_notices(harken.start())) == expected_notice_count


def test_missing_with_no_say_wakes_the_model_only_when_unmet(harken, model):
    harken.write_skill("job", wake={"missing": {"webhook": "nightly", "by": "0 9 1 1 *"}})
    harken.start().run_cli("wake", "nightly")
    assert "'nighty'" in harken.run_cli("wake", "nighty", exit_code=1).stderr
    for expected_run_count in (0, 1):
        harken.stop()
        expire_deadlines(harken)
        wait_for_deadline_notices(harken.start())
        assert len(harken.list_runs()) == expected_run_count
    harken.wait_for_runs()
    assert "No webhook nightly came by" in model.requests[0].prompt


def test_remind_unless_file_fires_only_without_file(harken):
    harken.start()
    assert "--unless-mail" in harken.run_cli("remind", "in 1 hour", "x", "--unless-mail", "", exit_code=1).stderr
    for name in ("comes", "never"):
        harken.run_cli("remind", "in 1 hour", f"Missing: {name}", "--unless-file", f"~/Documents/{name}*")
    (harken.documents / "comes.pdf").write_text("x")
    harken.stop()
    expire_deadlines(harken)
    harken.start().wait_for_notice("Missing: never")
    assert len(wait_for_deadline_notices(harken)) == 1
