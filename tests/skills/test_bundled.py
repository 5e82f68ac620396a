"""End-to-end tests of each bundled skill, from its installation to its notice."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.integrations.web.test_trigger import build_feed
from tests.support.documents import build_pdf
from tests.support.dovecot import USER, build_mail
from tests.support.radicale import build_ics


@pytest.fixture
def enable_bundled_skill(environment):
    names = []

    def add_skill(name):
        names.append(name)
        environment.model.requests.clear()
        environment.harken.run_cli("skills", "add", name, "--enable")

    yield add_skill
    environment.harken.call("delete_routine", name=names[0])


def build_triage_script(**categories_by_word):
    def script(request):
        if not request.has_answer_field("category"):
            return "Thanks, [...] suits me."
        item = request.prompt.rpartition("<outside>")[2]
        return json.dumps(
            {
                "reason": "So it reads.",
                "category": next(category for word, category in categories_by_word.items() if word in item),
            }
        )

    return script


def test_inbox_triage_notifies_drafts_and_digests_by_category(environment, enable_bundled_skill):
    harken = environment.harken
    environment.model.script = build_triage_script(Flood="urgent", Dinner="question")
    enable_bundled_skill("inbox-triage")
    environment.dovecot.deliver(build_mail("Sale", List_Id="<shop.example>"), build_mail("Flood"), build_mail("Dinner"))
    harken.wait_until(lambda: environment.snapshot_mailbox()["Drafts"])
    harken.wait_for_runs()
    assert [subject for subject, _ in environment.snapshot_mailbox()["Drafts"]] == ["Re: Dinner"]
    assert not environment.smtp.sent
    (notice,) = harken.list_notices("message")
    assert notice["urgency"] == "urgent" and "Flood" in notice["title"]
    assert [row["judge"] for row in harken.run_cli_json("triage")] == ["rule", "model", "model"]
    harken.call("run_routine", name="inbox-triage")
    digest = harken.wait_for_notice("Sale", "message")["body"]
    assert "Sale" in digest and "Dinner" in digest and "Flood" not in digest


@pytest.mark.parametrize(
    ("name", "title", "days"),
    [("morning-briefing", "Your day", 0), ("evening-review", "Before tomorrow", 1), ("weekly-review", "Your week", 7)],
)
def test_review_collects_events_and_makes_one_model_call(environment, enable_bundled_skill, name, title, days):
    day = datetime.now(UTC) + timedelta(days=days - 1)
    event = f"UID:1\nSUMMARY:Trade fair\nDTSTART;VALUE=DATE:{day:%Y%m%d}\nDURATION:P3D"
    environment.write_file("my.ics", build_ics(event))
    environment.configure('[calendar.mine]\nfile = "~/my.ics"')
    environment.model.script = lambda request: "You have the fair."
    enable_bundled_skill(name)
    run = environment.wait_for_run(environment.harken.call("run_routine", name=name))
    (request,) = environment.model.requests
    assert run["outcome"] == "notified" and "Trade fair" in request.prompt and not request.tools
    assert environment.harken.wait_for_notice(title)["body"] == "You have the fair."


def test_review_may_quote_reminders_from_its_prompt(environment, enable_bundled_skill):
    environment.harken.run_cli("remind", "in 7 days", "Pay rent")
    environment.model.script = lambda request: next(line for line in request.prompt.splitlines() if "Pay rent" in line)
    enable_bundled_skill("weekly-review")
    assert (
        environment.wait_for_run(environment.harken.call("run_routine", name="weekly-review"))["outcome"] == "notified"
    )


def test_follow_ups_call_no_model_until_a_mail_has_gone_unanswered(environment, enable_bundled_skill):
    environment.model.script = lambda request: "Ana: Quote"
    enable_bundled_skill("follow-ups")
    assert environment.wait_for_run(environment.harken.call("run_routine", name="follow-ups"))["outcome"] == "quiet"
    assert not environment.model.requests
    with environment.dovecot.connect() as client:
        for hours in range(3 * 24 - 12, 5 * 24, 12):
            sent_at = datetime.now(UTC) - timedelta(hours=hours)
            message = build_mail(f"Quote {hours}", sender=USER, To="ana@example.org", Date=format_datetime(sent_at))
            client.append("Sent", message, msg_time=sent_at)
    environment.wait_for_run(environment.harken.call("run_routine", name="follow-ups"))
    assert environment.model.requests[0].prompt.count("Quote") == 2
    assert "Ana: Quote" in environment.harken.wait_for_notice("Still no answer")["body"]


def test_downloads_filer_needs_approval_only_for_first_file(environment, enable_bundled_skill):
    harken = environment.harken
    environment.model.script = build_triage_script(Total="Invoices", Essay="other")
    downloads = harken.user_directory / "Downloads"
    downloads.mkdir()
    enable_bundled_skill("downloads-filer")
    harken.wait_for_heartbeat("files")

    def approve_and_check_filed(name):
        for notice in harken.list_notices("approval"):
            if notice["open"]:
                harken.call("approve", id=notice["id"], always=True)
        return (harken.documents / "Harken/Invoices" / name).exists()

    for name, text in (("essay.pdf", "Essay"), ("a.pdf", "Total 12"), ("b.pdf", "Total 30")):
        (downloads / name).write_bytes(build_pdf(text))
        harken.wait_until(lambda name=name: name == "essay.pdf" or approve_and_check_filed(name))
    assert [path.name for path in downloads.iterdir()] == ["essay.pdf"] and len(harken.list_notices("approval")) == 2


def test_feed_digest_makes_no_model_call(environment):
    environment.site.pages["/rss"] = build_feed("old")
    environment.model.requests.clear()
    environment.harken.run_cli("skills", "add", "feed-digest")
    path = environment.harken.home.skills / "feed-digest/SKILL.md"
    local_feed_rule = f"feed: {environment.site.url}/rss\n        poll: 1s"
    path.write_text(path.read_text().replace("feed: https://news.ycombinator.com/rss", local_feed_rule))
    environment.harken.run_cli("skills", "enable", "feed-digest")
    environment.harken.wait_until(lambda: environment.harken.execute_sql("SELECT * FROM poll_cursors"))
    environment.site.pages["/rss"] = build_feed("fresh", "old")
    environment.harken.wait_until(
        lambda: any("fresh" in row["summary"] for row in environment.harken.run_cli_json("triage", "--held"))
    )
    environment.harken.call("run_routine", name="feed-digest")
    assert "https://news.example/fresh" in environment.harken.wait_for_notice("feed-digest", "message")["body"]
    assert not environment.harken.list_notices(containing="https://news.example/old")
    assert not environment.model.requests
