"""Declining, the data that a change writes, interrupted calls, and the time arguments."""

import re

import httpx
import pytest

from harken.common.errors import HarkenError, UnknownOutcomeError
from harken.common.time_parser.terms import TimeSyntaxError
from harken.operations.operation import Risk
from tests.support.caldav_proxy import replace_text

INVITATION = """UID:sync
SUMMARY:Sync
SEQUENCE:3
DTSTART;TZID=Asia/Tokyo:20400305T180000
DTEND;TZID=Asia/Tokyo:20400305T183000
RRULE:FREQ=WEEKLY;COUNT=2
ORGANIZER:mailto:kim@example.com
ATTENDEE;PARTSTAT=ACCEPTED:mailto:lee@example.com
ATTENDEE;CN="Doe, Jo";PARTSTAT=ACCEPTED:mailto:alias@example.org"""
SECOND_SYNC_ID = "home/20400312T090000Z/sync"
SINGLE = "UID:vet\nSUMMARY:Vet\nDTSTART:20400307T080000Z\nDTEND:20400307T083000Z"


def list_own_statuses(session):
    return re.findall(r"PARTSTAT=(\w+):mailto:alias", session.radicale.export_collection())


@pytest.mark.parametrize("provider", ["radicale", "icloud", "google"])
async def test_attendee_declines_one_occurrence_and_undoes_it(session, provider):
    session.use_provider(provider)
    session.radicale.put_events("a", INVITATION)
    action = await session.assess("change_event", id=SECOND_SYNC_ID, cancel=True)
    assert (action.risk, action.summary, action.serialized_targets) == (
        Risk.SENSITIVE,
        "Decline the event “Sync”",
        ("kim@example.com",),
    )
    receipt = await session.call("change_event", id=SECOND_SYNC_ID, cancel=True)
    context = session.last_context
    assert receipt.startswith("Event declined: Sync, Mon 12 Mar 2040 10:00")
    assert ("may not tell" in receipt) == (provider == "radicale")
    stored = session.radicale.export_collection()
    assert "RECURRENCE-ID;TZID=Asia/Tokyo:20400312T180000" in stored and "CANCELLED" not in stored
    assert re.findall(r"SEQUENCE:(\d)", stored) == ["3", "3"]
    assert list_own_statuses(session) == ["ACCEPTED", "DECLINED"]
    assert ["declined" in row for row in await session.list_rows()] == [False, True]
    await session.undo(context)
    assert list_own_statuses(session) == ["ACCEPTED", "ACCEPTED"]


async def test_only_the_organizer_changes_an_event(session):
    session.radicale.put_events("a", INVITATION)
    with pytest.raises(HarkenError, match="`cancel`"):
        await session.assess("change_event", id=SECOND_SYNC_ID, start="11am")
    session.radicale.put_events("a", INVITATION.replace("alias@", "list@"))
    with pytest.raises(HarkenError, match="`address`"):
        await session.assess("change_event", id=SECOND_SYNC_ID, cancel=True)
    session.radicale.put_events("a", INVITATION.replace("kim@example.com", "ME@example.org"))
    assert "cancelled" in await session.call("change_event", id=SECOND_SYNC_ID, cancel=True)
    assert await session.list_rows() == ["Mon 05 Mar 2040 10:00 to 10:30 | Sync"]


async def test_change_keeps_other_properties_and_undo_raises_the_sequence(session):
    title = "x" * 600
    alarm = "BEGIN:VALARM\nACTION:DISPLAY\nDESCRIPTION:Go\nTRIGGER:-PT5M\nEND:VALARM"
    session.radicale.put_events("a", SINGLE.replace("Vet", title) + f"\nX-COLOR:red\n{alarm}")
    await session.call("change_event", id="home//vet", location="Room; 2,\nATTENDEE:x@y.z")
    stored = session.radicale.export_collection()
    assert all(text in stored for text in (title, "X-COLOR:red", "TRIGGER:-PT5M", "SEQUENCE:1"))
    assert "\nATTENDEE" not in stored
    await session.undo(session.last_context)
    assert "SEQUENCE:2" in session.radicale.export_collection() and "Room" not in session.radicale.export_collection()


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("change_event", {"id": SECOND_SYNC_ID, "cancel": True}),
        ("change_event", {"id": "home//vet", "start": "friday"}),
        ("add_event", {"title": "Swim", "start": "friday"}),
    ],
)
async def test_resumed_call_has_one_effect_that_can_be_undone(session, name, arguments, is_stored):
    def fail_write(request, forward):
        if request.method != "PUT":
            return forward()
        if is_stored:
            forward()
        return httpx.Response(504)

    session.radicale.put_events("a", INVITATION)
    session.radicale.put_events("b", SINGLE)
    original_rows = await session.list_rows()
    session.proxy.handlers = [fail_write]
    with pytest.raises(UnknownOutcomeError):
        await session.call(name, **arguments)
    context = session.last_context
    session.proxy.reset("radicale")
    await session.call(name, context, **arguments)
    assert len(session.proxy.list_writes()) == (0 if is_stored else 1)
    assert await session.list_rows() != original_rows
    await session.undo(context)
    assert await session.list_rows() == original_rows


async def test_resumed_call_does_not_claim_or_undo_a_later_change(session):
    session.radicale.put_events("b", SINGLE)
    await session.call("change_event", id="home//vet", title="Farrier")
    context = session.last_context
    changed_resource = session.radicale.client.get("/me/home/b.ics").text
    session.radicale.put_events("b", SINGLE.replace("Vet", "Groomer"))
    with pytest.raises(UnknownOutcomeError):
        await session.call("change_event", context, id="home//vet", title="Farrier")
    with pytest.raises(HarkenError):
        await session.undo(context)
    assert "Groomer" in session.radicale.export_collection()

    # Without the later change, the same two calls succeed.
    session.radicale.client.put("/me/home/b.ics", content=changed_resource).raise_for_status()
    await session.call("change_event", context, id="home//vet", title="Farrier")
    await session.undo(context)
    assert "SUMMARY:Vet" in session.radicale.export_collection()


async def test_server_without_etags_takes_changes(session):
    def remove_etags(request, forward):
        response = forward()
        response.headers.pop("etag", None)
        return replace_text(response, response.text.replace("getetag", "other"))

    session.radicale.put_events("b", SINGLE)
    session.proxy.handlers = [remove_etags]
    await session.call("change_event", id="home//vet", title="Farrier")
    assert "Farrier" in session.radicale.export_collection()
    await session.undo(session.last_context)
    assert "SUMMARY:Vet" in session.radicale.export_collection()


async def test_event_in_an_unknown_zone_moves_only_to_a_full_time(session):
    session.radicale.put_events("b", "UID:vet\nSUMMARY:Vet\nDTSTART;TZID=Elsewhere:20400307T080000\nDURATION:PT20M")
    with pytest.raises(HarkenError, match="`start`"):
        await session.assess("change_event", id="home//vet", start="friday")
    await session.call("change_event", id="home//vet", start="friday 2pm")
    assert await session.list_rows() == ["Fri 02 Mar 2040 14:00 to 14:20 | Vet"]


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("friday 3-4pm", "", "Fri 02 Mar 2040 15:00 to 16:00"),
        ("friday 11pm-1am", "", "Fri 02 Mar 2040 23:00 to Sat 03 Mar 01:00"),
        ("3-5 march", "", "Sat 03 Mar 2040 to Mon 05 Mar, all day"),
        ("2040-03-09T14:30", "PT45M", "Fri 09 Mar 2040 14:30 to 15:15"),
        ("2040-03-09T09:00:00-05:00", "2040-03-09T15:30:00Z", "Fri 09 Mar 2040 15:00 to 16:30"),
        ("2040-03-09T10:00/2040-03-09T12:00", "", "Fri 09 Mar 2040 10:00 to 12:00"),
    ],
)
async def test_add_and_change_take_ranges_and_iso_times(session, start, end, expected):
    session.radicale.put_events("b", SINGLE)
    await session.call("add_event", title="Swim", start=start, end=end)
    await session.call("change_event", id="home//vet", start=start, end=end)
    assert sorted(await session.list_rows()) == [f"{expected} | Swim", f"{expected} | Vet"]


@pytest.mark.parametrize("start", ["every friday at 3pm", "mondays 9-10am", "RRULE:FREQ=WEEKLY;BYDAY=FR"])
async def test_repeating_start_is_refused(session, start):
    session.radicale.put_events("b", SINGLE)
    for name, arguments in (("add_event", {"title": "Swim"}), ("change_event", {"id": "home//vet"})):
        with pytest.raises(HarkenError, match=re.escape(repr(start))) as raised:
            await session.assess(name, start=start, **arguments)
        assert not isinstance(raised.value, TimeSyntaxError)


async def test_range_that_contradicts_end_is_refused(session):
    with pytest.raises(HarkenError, match=r"'friday 3-4pm'.*'5pm'"):
        await session.assess("add_event", title="Swim", start="friday 3-4pm", end="5pm")
    action = await session.assess("add_event", title="Swim", start="friday 3-4pm", end="4pm")
    assert "15:00 to 16:00" in action.preview
