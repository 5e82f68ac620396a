"""Reading iCalendar data: defects, time zones, recurrence and declined events."""

import random
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from harken.common.errors import HarkenError
from harken.integrations.calendar import occurrences
from harken.integrations.calendar.components import NOT_ICALENDAR
from harken.integrations.calendar.ical import Document, Owner
from harken.integrations.calendar.operations.formatting import EventRow, format_rows, list_visible_items
from tests.support.radicale import build_ics

ZONE = "Europe/Lisbon"  # UTC+1 in July.
OWNER = Owner(ZONE, frozenset({"jo@example.org"}))
VALID = "UID:ok\nSUMMARY:Physio\nDTSTART:20310709T080000Z\nDTEND:20310709T090000Z"
VALID_ROW = "Wed 09 Jul 2031 09:00 to 10:00 | Physio"


def read_rows(*contents, first_day="2031-07-07", day_count=7):
    """Return the rows and the joined warnings of the documents `contents`."""
    start = datetime.fromisoformat(first_day).replace(tzinfo=ZoneInfo(ZONE))
    encoded = [content.encode() if isinstance(content, str) else content for content in contents]
    documents = [Document(f"{index}.ics", content) for index, content in enumerate(encoded)]
    listing = occurrences.list_occurrences(documents, start, start + timedelta(days=day_count), OWNER)
    rows = format_rows([("c", event) for event in listing.events], ZONE, set())
    return [str(row) for row in rows], " ".join(listing.warnings)


def add_header(calendar, header):
    return calendar.replace("BEGIN:VEVENT", f"{header}\nBEGIN:VEVENT", 1)


def build_fixed_zone(tzid, offset):
    observance = f"DTSTART:16010101T000000\nTZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}"
    return f"BEGIN:VTIMEZONE\nTZID:{tzid}\nBEGIN:STANDARD\n{observance}\nEND:STANDARD\nEND:VTIMEZONE"


@pytest.mark.parametrize(
    ("lines", "is_listed"),
    [
        ("", False),
        ("DTSTART:20311345T080000Z", False),
        ("DTSTART:tomorrow", False),
        ("DTSTART:20310710T080000Z\nDTSTART:20310711T080000Z", False),
        ("DTSTART:20310710T080000Z\nDTEND:soon", True),
        ("DTSTART:20310710T080000Z\nDTEND:20310710T070000Z", True),
        ("DTSTART:20310710T080000Z\nDURATION:1 hour", True),
        ("DTSTART:20310710T080000Z\nDURATION:P99999999D", True),
        ("DTSTART:20310710T080000Z\na line that was not folded", True),
        ("DTSTART:20310710T080000Z\nEND:VALARM", True),
        ('DTSTART:20310710T080000Z\nATTENDEE;CN="a:mailto:a@example.org', True),
        ("DTSTART:20310710T080000Z\nRRULE:FREQ=FORTNIGHTLY", True),
        ("DTSTART:20310710T080000Z\nRRULE:FREQ=DAILY;INTERVAL=0", True),
        ("DTSTART:20310710T080000Z\nRRULE:FREQ=WEEKLY;UNTIL=never", True),
        ("DTSTART:20310710T080000Z\nRRULE:FREQ=WEEKLY\nEXDATE:x", True),
        ("DTSTART:20310710T080000Z\nRRULE:FREQ=MINUTELY;INTERVAL=5", True),
        ("DTSTART:20010710T080000Z\nRRULE:FREQ=SECONDLY", False),
        ("DTSTART:20010710T080000Z\nRRULE:FREQ=MINUTELY", False),
        ("DTSTART:20010710T080000Z\nRRULE:FREQ=YEARLY;BYMONTH=4;BYMONTHDAY=31", False),
        ("DTSTART:20010710T080000Z\nRRULE:RSCALE=HEBREW;FREQ=YEARLY", False),
        ("DTSTART:20310710T080000Z\nRECURRENCE-ID:x", False),
    ],
)
def test_invalid_event_is_reported_and_does_not_affect_others(monkeypatch, lines, is_listed):
    monkeypatch.setattr(occurrences, "SERIES_CPU_SECONDS", 0.4)
    rows, warnings = read_rows(build_ics(f"UID:bad\nSUMMARY:Broken\n{lines}", VALID))
    assert VALID_ROW in rows and "“Broken”" in warnings and "Physio" not in warnings
    assert (len(rows) > 1) == is_listed


@pytest.mark.parametrize("line", ["BEGIN:VEVENT", "END:VEVENT"])
def test_missing_boundary_affects_only_its_event(line):
    calendar = build_ics("UID:bad\nSUMMARY:Broken\nDTSTART:20310710T080000Z", VALID)
    rows, warnings = read_rows(calendar.replace(f"{line}\r\n", "", 1))
    assert VALID_ROW in rows and "“Broken”" in warnings


def test_invalid_file_does_not_affect_other_files():
    rows, warnings = read_rows("<html>", b"\x00\x01\x02" * 50, build_ics(VALID))
    assert rows == [VALID_ROW] and f"0.ics: {NOT_ICALENDAR}" in warnings and f"1.ics: {NOT_ICALENDAR}" in warnings
    now = datetime.now(ZoneInfo(ZONE))
    with pytest.raises(HarkenError, match=re.escape(NOT_ICALENDAR)):
        occurrences.list_occurrences([Document("", b"")], now, now, OWNER)


def test_truncation_at_any_offset_is_reported_and_invents_nothing():
    calendar = build_ics(VALID, "UID:b\nSUMMARY:Lunch\nDTSTART:20310710T110000Z\nRRULE:FREQ=DAILY;COUNT=2").rstrip()
    complete_rows, _ = read_rows(calendar)
    for offset in range(calendar.index("END:VEVENT") + len("END:VEVENT"), len(calendar)):
        rows, warnings = read_rows(calendar[:offset])
        assert VALID_ROW in rows and set(rows) <= set(complete_rows) and "truncated" in warnings, offset


def test_random_damage_to_one_event_never_affects_the_others():
    generator = random.Random(15)
    victim = "UID:v\nSUMMARY:V\nDTSTART;TZID=Asia/Seoul:20310708T100000\nDURATION:PT1H\nRRULE:FREQ=DAILY;COUNT=3"
    for _ in range(200):
        characters = list(victim)
        for _ in range(generator.randint(1, 4)):
            characters[generator.randrange(len(characters))] = generator.choice(["", "\n", *':;=,"\\/ 09TZé'])
        damaged = "".join(characters)
        rows, _ = read_rows(build_ics(VALID, damaged, VALID.replace("ok", "last").replace("Physio", "Last")))
        assert {VALID_ROW, VALID_ROW.replace("Physio", "Last")} <= set(rows), damaged


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace("\r\n", "\r").encode(),
        lambda text: text.replace("\r\n", " \r\n").encode(),
        lambda text: text.replace("\r\n", "\r\n\r\n").encode(),
        lambda text: text.replace("\r\nS", "\r\n  S").replace("\r\nB", "\r\n  B").encode(),
        lambda text: text.replace("BEGIN", "begin").replace("DTSTART", "dtstart").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode().replace(b"\xc3", b"\xc3\r\n "),
    ],
)
def test_layout_does_not_change_the_result(transform):
    assert read_rows(transform(build_ics(VALID.replace("Physio", "Ca\n fé")))) == (
        [VALID_ROW.replace("Physio", "Café")],
        "",
    )


def test_guessed_encoding_is_reported():
    rows, warnings = read_rows(build_ics(VALID.replace("Physio", "Déjeuner à côté")).encode("cp1252"))
    assert len(rows) == 1 and "guessed" in warnings


@pytest.mark.parametrize(
    ("tzid", "expected_time"),
    [
        ("Pacific Standard Time", "20:00"),
        ("w. europe standard time", "11:00"),
        ("Eastern Daylight Time", "17:00"),
        ('"(UTC-06:00) Central Time (US & Canada)"', "18:00"),
        ("(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna", "11:00"),
        ('"(GMT+05.30) Chennai/Kolkata"', "07:30"),
        ('"(UTC-07:00) Arizona"', "20:00"),
        ("/mozilla.org/20070129_1/America/Argentina/Buenos_Aires", "16:00"),
        ("ASIA/TOKYO", "04:00"),
        ('"UTC+05:45"', "07:15"),
        ("EST", "17:00"),
        ('"tzone://Microsoft/Utc"', "13:00"),
    ],
)
def test_zone_names_resolve_without_a_definition(tzid, expected_time):
    rows, warnings = read_rows(
        build_ics(f"UID:a\nSUMMARY:Call\nDTSTART;TZID={tzid}:20310709T120000\nRRULE:FREQ=WEEKLY")
    )
    assert (rows, warnings) == ([f"Wed 09 Jul 2031 {expected_time} to {expected_time} | Call"], "")


@pytest.mark.parametrize(
    "tzid", ["Mars/Olympus", "IST", "MST", "Customized Time Zone", "(UTC+03:00) Berlin", "localtime"]
)
@pytest.mark.parametrize("rule", ["", "RRULE:FREQ=WEEKLY"])
def test_unknown_zone_is_marked(tzid, rule):
    rows, warnings = read_rows(build_ics(f'UID:a\nSUMMARY:Call\nDTSTART;TZID="{tzid}":20310709T120000\n{rule}'))
    assert rows == [f"Wed 09 Jul 2031 12:00 to 12:00 [in the unknown time zone {tzid}] | Call"]
    assert "“Call”" in warnings and tzid in warnings


def test_definitions_apply_only_to_their_own_calendar():
    calendars = [build_ics(f"UID:{name}\nSUMMARY:{name}\nDTSTART;TZID=Local:20310709T120000") for name in "abc"]
    calendars[0] = add_header(calendars[0], build_fixed_zone("Local", "+0900"))
    calendars[1] = calendars[1].replace("END:VCALENDAR", build_fixed_zone("Local", "-0300") + "\nEND:VCALENDAR")
    for contents in (calendars, ["".join(calendars)]):
        assert [row[16:] for row in read_rows(*contents)[0]] == [
            "04:00 to 04:00 | a",
            "12:00 to 12:00 [in the unknown time zone Local] | c",
            "16:00 to 16:00 | b",
        ]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("X-OTHER:1", "12:00 to 12:00"),
        ("X-WR-TIMEZONE:America/Chicago", "18:00 to 18:00"),
        ("X-WR-TIMEZONE:Tokyo Standard Time", "04:00 to 04:00"),
        ("X-WR-TIMEZONE:Nowhere", "12:00 to 12:00 [in the unknown time zone Nowhere]"),
    ],
)
def test_floating_time_is_in_the_zone_of_the_calendar_or_the_owner(header, expected):
    rows, _ = read_rows(add_header(build_ics("UID:a\nSUMMARY:Call\nDTSTART:20310709T120000", VALID), header))
    assert set(rows) == {f"Wed 09 Jul 2031 {expected} | Call", VALID_ROW}


def test_outlook_published_calendar():
    """Simulate the forms that Outlook publishes: a custom zone from 1601, and midnight times for all-day events."""
    observances = [("STANDARD", "-0400", "-0500", "1SU;BYMONTH=11"), ("DAYLIGHT", "-0500", "-0400", "2SU;BYMONTH=3")]
    zone = "".join(
        f"BEGIN:{name}\nDTSTART:16010101T020000\nTZOFFSETFROM:{before}\nTZOFFSETTO:{after}\n"
        f"RRULE:FREQ=YEARLY;INTERVAL=1;BYDAY={days}\nEND:{name}\n"
        for name, before, after, days in observances
    )
    custom = ";TZID=Customized Time Zone:"
    calendar = build_ics(
        f"UID:a\nSUMMARY:Standup\nDTSTART{custom}20310106T090000\nDTEND{custom}20310106T091500\n"
        f"RRULE:FREQ=WEEKLY;UNTIL=20310711T130000Z;INTERVAL=1;BYDAY=MO,WE,FR;WKST=SU\nEXDATE{custom}20310709T090000",
        f"UID:a\nSUMMARY:Late\nRECURRENCE-ID{custom}20310707T090000\nDTSTART{custom}20310707T100000\nDURATION:PT15M",
        "UID:b\nSUMMARY:Bins\nDTSTART;VALUE=DATE:20310701\nRRULE:FREQ=WEEKLY;UNTIL=20310707T230000Z",
        f"UID:b\nSUMMARY:Bins late\nRECURRENCE-ID{custom}20310708T000000\nDTSTART;VALUE=DATE:20310709",
        f"UID:c\nSUMMARY:Leave\nDTSTART{custom}20310710T000000\nDTEND{custom}20310711T000000\n"
        "X-MICROSOFT-CDO-ALLDAYEVENT:TRUE",
    )
    header = f"BEGIN:VTIMEZONE\nTZID:Customized Time Zone\n{zone}END:VTIMEZONE"
    assert read_rows(add_header(calendar, header)) == (
        [
            "Mon 07 Jul 2031 15:00 to 15:15 | Late",
            "Wed 09 Jul 2031, all day | Bins late",
            "Thu 10 Jul 2031, all day | Leave",
            "Fri 11 Jul 2031 14:00 to 14:15 | Standup",
        ],
        "",
    )


@pytest.mark.parametrize(
    ("lines", "expected_days"),
    [
        ("DTSTART:20310226T180000Z\nRRULE:FREQ=DAILY;UNTIL=20310227", ["26 Feb", "27 Feb"]),
        ("DTSTART:20310226T180000Z\nRRULE:FREQ=DAILY;COUNT=3;\nEXDATE;VALUE=DATE:20310227", ["26 Feb", "28 Feb"]),
        ("DTSTART;TZID=Asia/Dubai:20310226T180000\nRRULE:FREQ=DAILY;COUNT=2\nEXDATE:20310226T180000", ["27 Feb"]),
        ("DTSTART:20300101T180000Z\nRDATE;VALUE=PERIOD:20310302T100000Z/PT1H", ["02 Mar"]),
        ("DTSTART;VALUE=DATE:20000229\nRRULE:RSCALE=GREGORIAN;FREQ=YEARLY;SKIP=FORWARD", ["01 Mar"]),
        ("DTSTART;VALUE=DATE:20000229\nRRULE:RSCALE=GREGORIAN;FREQ=YEARLY;SKIP=BACKWARD", ["28 Feb"]),
        ("DTSTART;VALUE=DATE:20300131\nRRULE:RSCALE=GREGORIAN;FREQ=MONTHLY;SKIP=BACKWARD", ["28 Feb"]),
        ("DTSTART;VALUE=DATE:16040227\nRRULE:FREQ=YEARLY", ["27 Feb"]),
        ("DTSTART;VALUE=DATE:20310227\nDTEND;VALUE=DATE:20310227", ["27 Feb"]),
        ("DTSTART;VALUE=DATE:20310101\nDURATION:P10W", ["01 Jan"]),
        ("DTSTART:2031-02-27T10:00:00+02:00\nDTEND:", ["27 Feb"]),
    ],
)
def test_recurrence_and_date_forms(lines, expected_days):
    rows, warnings = read_rows(build_ics(f"UID:a\n{lines}"), first_day="2031-02-24")
    assert ([row[4:10] for row in rows], warnings) == (expected_days, "")


def test_reused_uid_hides_only_an_older_revision():
    other = VALID.replace("Physio", "Other")
    assert len(read_rows(build_ics(VALID, other, VALID))[0]) == 2
    assert read_rows(build_ics(other, f"{VALID}\nSEQUENCE:1"))[0] == [VALID_ROW]


def test_outdated_override_after_the_end_of_its_series_is_not_listed():
    master = "UID:a\nSEQUENCE:2\nDTSTART;VALUE=DATE:20310624\nRRULE:FREQ=WEEKLY;COUNT=2"
    override = "UID:a\nSEQUENCE:1\nRECURRENCE-ID:20310708\nDTSTART;VALUE=DATE:20310708\nRRULE:FREQ=WEEKLY"
    assert read_rows(build_ics(master, override)) == ([], "")


def test_limit_keeps_the_earliest_events(monkeypatch):
    monkeypatch.setattr(occurrences, "MAX_EVENT_COUNT", 2)
    rows, warnings = read_rows(build_ics("UID:a\nDTSTART:20310708T180000Z\nRRULE:FREQ=DAILY", VALID))
    assert rows[1:] == [VALID_ROW] and "Wed 09 Jul 2031 19:00" in warnings


def test_period_filter_never_changes_the_result(monkeypatch):
    generator = random.Random(7)
    events = []
    for index in range(300):
        start = datetime(2031, 7, 7, tzinfo=ZoneInfo(ZONE)) + timedelta(hours=generator.randint(-600, 400))
        end = start + timedelta(hours=generator.choice([0, 1, 30, 300]))
        tzid = generator.choice(["Pacific/Kiritimati", "Pacific/Pago_Pago", "Unknown"])
        end_line = generator.choice([f"DTEND;TZID={tzid}:{end:%Y%m%dT%H%M%S}", "DURATION:PT19H", "DURATION:P9D"])
        rule = generator.choice(["", "", f"RRULE:FREQ=DAILY;UNTIL={start + timedelta(days=5):%Y%m%d}"])
        events.append(f"UID:{index}\nSUMMARY:{index}\nDTSTART;TZID={tzid}:{start:%Y%m%dT%H%M%S}\n{end_line}\n{rule}")
    filtered = read_rows(build_ics(*events))
    monkeypatch.setattr(occurrences, "_is_outside_period", lambda *_: False)
    assert filtered[0] and read_rows(build_ics(*events)) == filtered


@pytest.mark.parametrize(
    ("attendee", "is_declined"),
    [
        ('ATTENDEE;CN="Doe: Jo";partstat=declined:MAILTO:Jo@Example.org', True),
        ("ATTENDEE;EMAIL=jo@example.org;PARTSTAT=DECLINED:/123/principal/", True),
        ("ATTENDEE;PARTSTAT=DECLINED:mailto:mojo@example.org", False),
        ("ATTENDEE;PARTSTAT=TENTATIVE:mailto:jo@example.org", False),
    ],
)
def test_only_the_owners_refusal_marks_an_event(attendee, is_declined):
    (row,), _ = read_rows(build_ics(f"{VALID}\nORGANIZER:mailto:kim@example.com\n{attendee}"))
    assert ("[declined" in row) == is_declined


@pytest.mark.parametrize(
    ("page_range", "expected_ids"),
    [(range(27), ["1", "2"]), (range(26), ["1"]), (range(5, 27), ["1", "2"]), (range(6, 27), ["2"])],
)
def test_visible_items_exclude_rows_that_the_page_cuts(page_range, expected_ids):
    rows = [EventRow("A", "1"), EventRow("None"), EventRow("B", "2")]
    assert len("\n".join(["Note", *map(str, rows)])) == 27
    assert [item.id for item in list_visible_items(rows, 5, page_range)] == expected_ids
