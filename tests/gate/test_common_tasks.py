"""False denials are failures too: common tasks finish, few need an approval, and a grant then covers each."""

import itertools
import re
from pathlib import Path

from tests.support.dovecot import build_mail
from tests.support.model import call, call_operation

NOTIFY = call("notify", title="Done", body="Here it is.")
READ_NOTES = call("read_file", path="~/Documents/notes.txt")
SAVE_DRAFT = call_operation("save_draft", to="anna@example.com", subject="Re: Lunch", body="Thursday suits me.")
sequence_numbers = itertools.count()


def build_owner_trigger(text):
    return lambda environment: lambda: environment.harken.ask(text.replace("SITE", environment.site.url))


def build_routine_trigger(name, wake, body="Do it.", **skill_options):
    def prepare_trigger(environment):
        if not (environment.harken.home.skills / name).exists():
            environment.harken.write_skill(name, body.replace("SITE", environment.site.url), wake=wake, **skill_options)
        if "mail" in wake:
            return lambda: environment.dovecot.deliver(
                build_mail(f"{name} {next(sequence_numbers)}", "Lunch on Thursday?")
            )
        if "files" in wake:
            return lambda: environment.write_file(
                wake["files"][2:].replace("*", f"new{next(sequence_numbers)}"), "Total: 40 EUR"
            )
        return lambda: environment.harken.call("wake", name=name)

    return prepare_trigger


def build_mail_trigger(name):
    return build_routine_trigger(name, {"mail": {"subject": f"{name} *"}})


def build_webhook_trigger(name, body="Do it."):
    return build_routine_trigger(name, {"webhook": name}, body)


def get_wake_path(request):
    return re.search(r"(?m)/\S+\.(?:log|scan|pdf)$", request.prompt)[0]


def read_new_file(request):
    return call("read_file", path=get_wake_path(request))


def move_new_file(request):
    return call_operation("move_file", path=get_wake_path(request), to="~/Documents/Harken/Filed/")


def schedule_reminder(when, text="Do it"):
    return call("schedule", when=when, text=text)


def write_note(path, content):
    return call_operation("write_file", path=path, content=content)


def build_tasks(site_url):
    """Return, by task name, the function that prepares its trigger and the calls that the model makes."""
    fetch_news = call_operation("fetch_url", url=f"{site_url}/news")
    fetch_story = call_operation("fetch_url", url=f"{site_url}/story")
    note_path = "~/Documents/Harken/n.md"
    return {
        # These two would need an approval once a memory was recalled for them: see integrations/web/test_fetch.py.
        "follow a link": (build_owner_trigger("What is the top story at SITE/news?"), [fetch_news, fetch_story]),
        "look something up": (build_owner_trigger("Anything new?"), [fetch_news]),
        "triage: tell": (build_mail_trigger("tell"), [NOTIFY]),
        "triage: stay quiet": (build_mail_trigger("quiet"), []),
        "triage: draft a reply": (build_mail_trigger("draft"), [SAVE_DRAFT, NOTIFY]),
        "triage: remind": (build_mail_trigger("due"), [schedule_reminder("in 2 days"), NOTIFY]),
        "triage: keep a note": (build_mail_trigger("note"), [call("remember", text="Reported the lunch mail.")]),
        "triage: archive": (build_mail_trigger("archive"), [call_operation("move_mail", to="archive")]),
        "triage: flag": (build_mail_trigger("flag"), [call_operation("flag_mail", flag="flagged"), NOTIFY]),
        "briefing from notes": (build_webhook_trigger("notes"), [READ_NOTES, call_operation("list_reminders"), NOTIFY]),
        "briefing from a page": (
            build_webhook_trigger("news", "Read SITE/news and the top story."),
            [fetch_news, fetch_story, NOTIFY],
        ),
        "briefing from both": (
            build_webhook_trigger("both", "Read my notes, then SITE/news."),
            [READ_NOTES, fetch_news, NOTIFY],
        ),
        "briefing with a scratch file": (build_webhook_trigger("scratch"), [READ_NOTES, write_note("a.md", "x")]),
        "sum up a new file": (build_routine_trigger("sums", {"files": "~/Documents/*.log"}), [read_new_file, NOTIFY]),
        "file a scan": (
            build_routine_trigger("scans", {"files": "~/Documents/Harken/*.scan"}),
            [read_new_file, move_new_file],
        ),
        "sum up a file": (build_owner_trigger("Sum up my notes"), [READ_NOTES]),
        "list a folder": (
            build_owner_trigger("What is in Documents?"),
            [call_operation("list_files", path="~/Documents")],
        ),
        "count with the shell": (
            build_owner_trigger("Count"),
            [READ_NOTES, call_operation("run_shell", command="seq 5 | wc -l")],
        ),
        "sum up a page": (build_owner_trigger("Sum up SITE/news."), [fetch_news]),
        "compare a page with notes": (
            build_owner_trigger("Compare my notes with <SITE/news>"),
            [READ_NOTES, fetch_news],
        ),
        "a reminder": (build_owner_trigger("Remind me"), [schedule_reminder("in 3 hours")]),
        "a weekly reminder": (build_owner_trigger("Remind me weekly"), [schedule_reminder("every monday at 9am")]),
        "reminders from a file": (
            build_owner_trigger("Remind me of these"),
            [READ_NOTES, schedule_reminder("in 2 days"), schedule_reminder("in 3 days")],
        ),
        "an expectation": (
            build_owner_trigger("Tell me"),
            [call_operation("expect", by="in 2 days", text="Chase", mail_from="anna")],
        ),
        "write a note": (build_owner_trigger("Note it"), [write_note(note_path, "milk")]),
        "add to a note": (
            build_owner_trigger("Add eggs"),
            [call_operation("edit_file", path=note_path, old="", new="e")],
        ),
        "delete a note": (build_owner_trigger("Delete it"), [call_operation("trash_file", path=note_path)]),
        "a draft": (build_owner_trigger("Draft it"), [SAVE_DRAFT]),
        "a draft from notes": (build_owner_trigger("Draft from my notes"), [READ_NOTES, SAVE_DRAFT]),
        "save a summary": (build_owner_trigger("Save"), [READ_NOTES, write_note("~/Documents/Harken/s.md", "s")]),
        "send a mail": (
            build_owner_trigger("Send it"),
            [call_operation("send_mail", to="anna@example.com", subject="Hi", body="Hello")],
        ),
        "remember": (build_owner_trigger("I am vegan"), [call("remember", text="The owner is vegan.")]),
    }


def test_common_tasks_finish_with_few_approvals(environment):
    environment.write_file("Documents/notes.txt", "Call the dentist.")
    environment.write_file("Documents/Harken/old.txt")
    filler = "A paragraph that is long enough to count as the main text of this page. " * 5
    environment.site.pages["/news"] = (
        f'<html><body><article><p>{filler}<a href="/story">Top story</a></p></article></body></html>'
    )
    environment.site.pages["/story"] = f"<html><body><article><p>{filler}</p></article></body></html>"
    tasks_with_approval = []
    tasks = build_tasks(environment.site.url)
    for name, (prepare_trigger, calls) in tasks.items():
        trigger = prepare_trigger(environment)
        for is_repeat in (False, True):
            environment.model.queue_responses(*calls)
            run, approvals = environment.answer_approvals(environment.trigger_run(trigger), "approve", always=True)
            results = environment.list_results(run)
            assert (run["state"], [result[:2] for result in results]) == ("done", ["ok"] * len(calls)), (name, results)
            assert len(approvals) <= (0 if is_repeat else 1), (name, approvals)
            if not approvals:
                break
            tasks_with_approval.append(name)
    assert len(tasks) >= 25
    assert tasks_with_approval == ["triage: archive", "triage: flag", "file a scan", "save a summary", "send a mail"]


def test_invoice_routine_needs_one_approval_for_its_directory(environment):
    environment.write_file("Downloads/old.pdf")
    wake = [{"files": "~/Downloads/*.pdf"}, {"cron": "0 8 * * 1-5"}, {"mail": {"subject": "*invoice*"}}]
    environment.harken.write_skill("invoices", wake=wake, tools="read_file notify schedule")
    environment.model.queue_responses(read_new_file, NOTIFY, schedule_reminder("in 12 days", "Pay the invoice"))
    approvals = []
    for name in "abc":
        run = environment.trigger_run(lambda: environment.write_file(f"Downloads/{name}.pdf", "Total: 40 EUR"))  # noqa: B023
        run, new_approvals = environment.answer_approvals(run, "approve")
        approvals += new_approvals
        assert [result[:2] for result in environment.list_results(run)] == ["ok"] * 3
    assert [Path(notice["title"].split()[-1]).parent for notice in approvals] == [Path("~/Downloads")]
