from tests.support.dovecot import build_mail
from tests.triggers.test_expectations import expire_deadlines, wait_for_deadline_notices


def test_only_the_address_meets_an_expectation(harken, dovecot):
    harken.configure(dovecot.table())
    harken.write_skill("deed", wake={"missing": {"mail": {"from": "notary"}, "by": "0 9 1 1 *"}}, say="No deed")
    harken.start().wait_for_heartbeat("mail.personal")
    for pattern in ("notary", "notary@example.org", "Anna Berg"):
        harken.run_cli("remind", "in 1 hour", f"Chase {pattern}", "--unless-mail", pattern)
    harken.kill()
    dovecot.deliver(
        build_mail("Deed", sender='"notary@example.org" <x@evil.example>'),
        build_mail("Hello", sender="berg.anna@example.org"),
    )
    expire_deadlines(harken)
    notices = {notice["title"]: notice for notice in wait_for_deadline_notices(harken.start())}
    assert notices.keys() == {"No deed", "Chase notary", "Chase notary@example.org"}
    for notice in notices.values():
        assert notice["source"] == "mail from x@evil.example"
        assert "x@evil.example" in notice["body"] and "display name" in notice["body"]
