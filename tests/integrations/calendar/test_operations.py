"""Calendars in files, at URLs and on a real CalDAV server."""

import re
from contextlib import closing

import pytest

from harken.integrations.calendar.components import NOT_ICALENDAR
from tests.support.caldav_proxy import CaldavProxy
from tests.support.model import call_operation
from tests.support.radicale import Radicale, build_ics

WEEKLY = """UID:weekly@example.org
SUMMARY:Team call
DTSTART;TZID=America/New_York:20400305T090000
DTEND;TZID=America/New_York:20400305T093000
RRULE:FREQ=WEEKLY;COUNT=5
EXDATE;TZID=America/New_York:20400319T090000"""
HOLIDAY = "UID:off\nSUMMARY:Away\nDTSTART;VALUE=DATE:20400306\nDTEND;VALUE=DATE:20400308"


INVITATION = """UID:review@example.com
SUMMARY:Review
DTSTART:20400306T130000Z
DTEND:20400306T140000Z
ORGANIZER:mailto:kim@example.com
ATTENDEE;PARTSTAT=ACCEPTED:mailto:me@example.org
ATTENDEE:mailto:lee@example.com"""


@pytest.fixture(scope="module")
def radicale_process(tmp_path_factory):
    with closing(Radicale(tmp_path_factory.mktemp("radicale"))) as server:
        yield server


@pytest.fixture
def radicale(environment, radicale_process):
    radicale_process.reset()
    environment.configure(radicale_process.table(environment.harken))
    return radicale_process


def list_rows(environment, when="march 2040", **arguments):
    run = environment.run_request(call_operation("list_events", when=when, **arguments))
    return environment.list_results(run)[0].removeprefix("ok: ").splitlines()


def test_recurrence_and_zones_read_the_same_from_a_file_a_url_and_caldav(environment, radicale):
    radicale.put_events("a", WEEKLY)
    radicale.put_events("b", HOLIDAY)
    environment.write_file("my.ics", "\ufeff" + build_ics(WEEKLY, HOLIDAY))
    environment.site.pages["/my.ics"] = build_ics(WEEKLY, HOLIDAY)
    other_tables = f'[calendar.file]\nfile = "~/my.ics"\n[calendar.web]\nurl = "{environment.site.url}/my.ics"\n'
    environment.configure(radicale.table(environment.harken) + other_tables)
    for name in ("home", "file", "web"):
        assert [row.partition(" | id")[0] for row in list_rows(environment, calendar=name)] == [
            "Mon 05 Mar 2040 15:00 to 15:30 | Team call",
            "Tue 06 Mar 2040 to Wed 07 Mar, all day | Away",
            "Mon 12 Mar 2040 14:00 to 14:30 | Team call",  # New York has changed its clocks, and Berlin not yet
            "Mon 26 Mar 2040 15:00 to 15:30 | Team call",
        ]
    environment.write_file("my.ics", "<html>")
    warning = list_rows(environment)[0]
    assert warning.startswith("[Partial: file ") and NOT_ICALENDAR in warning


def test_an_event_is_added_once_and_undone(environment, radicale):
    add_call = call_operation(
        "add_event", title="Dentist; room 2,\nATTENDEE:x@y.z", start="2040-05-04 at 3pm", end="4:30"
    )
    run = environment.run_request(add_call, add_call)
    assert radicale.export_collection().count("BEGIN:VEVENT") == 1 and "\nATTENDEE" not in radicale.export_collection()
    assert list_rows(environment, "2040-05-04")[0].startswith("Fri 04 May 2040 15:00 to 16:30 | Dentist; room 2,")
    environment.harken.call("undo", id=run["id"])
    assert "VEVENT" not in radicale.export_collection()


def test_event_with_guests_requires_approval_and_denial_adds_nothing(environment, radicale):
    run = environment.run_request(
        call_operation("add_event", title="Lunch", start="2040-05-04 12:00", guests="ana@example.org")
    )
    _, (approval,) = environment.answer_approvals(run, "deny")
    assert "Guests: ana@example.org" in approval["body"] and "VEVENT" not in radicale.export_collection()


def test_undo_of_moved_occurrence_preserves_later_change(environment, radicale):
    radicale.put_events("a", WEEKLY)
    event_ids = [re.search("id (.*)", row)[1] for row in list_rows(environment)]
    move_run = environment.run_request(call_operation("change_event", id=event_ids[1], start="2040-03-13"))
    cancel_run = environment.run_request(call_operation("change_event", id=event_ids[2], cancel=True))
    assert [row[:21] for row in list_rows(environment)] == ["Mon 05 Mar 2040 15:00", "Tue 13 Mar 2040 14:00"]
    assert environment.harken.call("undo", id=move_run["id"])[0]["state"] == "kept"
    assert environment.harken.call("undo", id=cancel_run["id"])[0]["state"] == "undone"
    assert len(list_rows(environment)) == 3


def test_write_after_reading_untrusted_events_requires_approval(environment, radicale):
    radicale.put_events("a", WEEKLY)
    run = environment.run_request(
        call_operation("list_events", when="march 2040"), call_operation("add_event", title="Pay", start="2040-05-04")
    )
    assert run["state"] == "waiting" and "Pay" not in radicale.export_collection()


def test_wrong_password_is_reported(environment, radicale):
    (environment.harken.home.secrets / "calendar.home").write_text("wrong")
    (result,) = list_rows(environment)
    assert result.startswith("failed") and "`harken secret set calendar.home`" in result


def test_decline_on_icloud_requires_approval_and_can_be_undone(environment, radicale):
    radicale.put_events("a", INVITATION)
    with closing(CaldavProxy(radicale)) as proxy:
        proxy.reset("icloud")
        environment.configure(radicale.table(environment.harken, proxy.url))
        run = environment.run_request(call_operation("change_event", id="home//review@example.com", cancel=True))
        assert run["state"] == "waiting" and not proxy.list_writes()
        run, (approval,) = environment.answer_approvals(run, "approve")
        assert "Decline" in approval["title"] and "Organiser: kim@example.com" in approval["body"]
        assert "PARTSTAT=DECLINED:mailto:me@example.org" in radicale.export_collection()
        assert environment.harken.call("undo", id=run["id"])[0]["state"] == "undone"
    assert "PARTSTAT=ACCEPTED:mailto:me@example.org" in radicale.export_collection()
