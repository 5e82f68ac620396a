from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harken.common.errors import HarkenError
from harken.common.time_parser.locale_language import parse_local_schedule
from harken.common.time_parser.parser import (
    parse_event_end,
    parse_event_start,
    parse_period,
    parse_schedule,
    parse_time,
)
from harken.common.time_parser.terms import TimeSyntaxError

ZONE = "Europe/Berlin"
WORDS = """at in every 5 31 0 may fri pm : / - 9999 1430 9.30 day month week hours 1st last other next to from until for
of before ago tonight midnight morning ET half a weekdays except starting times end 2027-03-01"""
VALID_TEXTS = [
    "tomorrow at 9.30pm",
    "in 2 hours and 5 minutes",
    "friday 3 - 4pm ET",
    "two weeks from today at noon",
    "the 3rd of march 2028",
    "every other tuesday at 7pm until june",
    "first monday of every month",
    "from monday to friday",
    "the next 7 days",
    "2027-03-01 09:00",
    "FREQ=DAILY;BYHOUR=8",
]
SATURDAY = datetime(2027, 1, 2, 17, 30, tzinfo=ZoneInfo(ZONE)).timestamp()


def format_local_time(timestamp):
    return f"{datetime.fromtimestamp(timestamp, ZoneInfo(ZONE)):%m-%d %H:%M}"


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("in 2 minutes", "01-02 17:32"),
        ("2 minutes from now", "01-02 17:32"),
        ("in half an hour", "01-02 18:00"),
        ("in an hour and a half", "01-02 19:00"),
        ("1h30m", "01-02 19:00"),
        ("Friday at noon", "01-08 12:00"),
        ("friday at five", "01-08 17:00"),
        ("by Friday", "01-08 09:00"),
        ("saturday 6pm", "01-02 18:00"),
        ("saturday 5pm", "01-09 17:00"),
        ("at 8", "01-02 20:00"),
        ("07:30", "01-03 07:30"),
        ("tomorrow at 9", "01-03 09:00"),
        ("tomorrow evening at 7", "01-03 19:00"),
        ("tonight at 9", "01-02 21:00"),
        ("8 o'clock", "01-02 20:00"),
        ("9 A.M.", "01-03 09:00"),
        ("15 January at 3", "01-15 15:00"),
        ("on the 1st", "02-01 09:00"),
        ("the 15th at 3", "01-15 15:00"),
        ("the evening before 12 January", "01-11 18:00"),
        ("end of the month", "01-31 09:00"),
        ("lunchtime tomorrow", "01-03 12:00"),
        ("in a couple of hours", "01-02 19:30"),
        ("1.2.", "02-01 09:00"),
        ("3.4.27", "04-03 09:00"),
        ("in 1 hour 30", "01-02 19:00"),
        ("tonight at 12", "01-03 00:00"),
        ("tonight at 1", "01-03 01:00"),
        ("may 5", "05-05 09:00"),
        ("3 days before may 5", "05-02 09:00"),
        ("the day before 15 January at 3", "01-14 15:00"),
        ("13/02/2027", "02-13 09:00"),
        ("1.2.2027 14:00", "02-01 14:00"),
        ("2027-01-05 3:00", "01-05 03:00"),
        ("2027-01-05T03:00:00Z", "01-05 04:00"),
        ("20270105T0300-0500", "01-05 09:00"),
        ("PT90M", "01-02 19:00"),
        ("2h", "01-02 19:30"),
        ("tomorrow at 9.30pm", "01-03 21:30"),
        ("tomorrow 1430", "01-03 14:30"),
        ("14h30", "01-03 14:30"),
        ("tomorrow 15h", "01-03 15:00"),
        ("tomorrow @ 8", "01-03 08:00"),
        ("friday 3-4pm", "01-08 15:00"),
        ("monday 11-1pm", "01-04 11:00"),
        ("monday 5:30-7pm", "01-04 17:30"),
        ("tomorrow 05:30", "01-03 05:30"),
        ("today at 6:30", "01-02 18:30"),
        ("five-thirty tomorrow evening", "01-03 17:30"),
        ("quarter to 7 pm", "01-02 18:45"),
        ("july 5 at 3pm ET", "07-05 21:00"),
        ("march 20 at 3pm EST", "03-20 20:00"),
        ("monday 9am new york time", "01-04 15:00"),
        ("two weeks from today", "01-16 09:00"),
        ("february twenty second", "02-22 09:00"),
        ("end of day", "01-02 23:59"),
        ("tuesday of next week", "01-05 09:00"),
        ("friday 8/1", "01-08 09:00"),
        ("the last friday of the month", "01-29 09:00"),
        ("in 3 working days at noon", "01-06 12:00"),
        ("Ｔｏｍｏｒｒｏｗ\u00a09\u202fPM.", "01-03 21:00"),
    ],
)
def test_natural_language_time_is_parsed(words, meant):
    assert format_local_time(parse_time(words, ZONE, SATURDAY)) == meant


@pytest.mark.parametrize(
    ("words", "cron"),
    [
        ("every weekday at 9", "0 9 * * mon-fri"),
        ("every Friday at five", "0 17 * * fri"),
        ("every monday and thursday at 6pm", "0 18 * * mon,thu"),
        ("daily at 7:30am", "30 7 * * *"),
        ("every evening", "0 18 * * *"),
        ("every night at 11", "0 23 * * *"),
        ("on the 1st of every month at 6pm", "0 18 1 * *"),
        ("monthly on the 15th in the evening", "0 18 15 * *"),
        ("the last day of every month", "0 9 L * *"),
        ("every year on 3 march", "0 9 3 mar *"),
        ("every March 3rd at 8", "0 8 3 mar *"),
        ("Fridays at 5", "0 17 * * fri"),
        ("first Monday of every month", "0 9 * * 1#1"),
        ("every day at 9 and 5", "0 9,17 * * *"),
        ("every day except sunday at 8", "0 8 * * mon,tue,wed,thu,fri,sat"),
        ("every 4 hours from 8 to 8", "0 8,12,16,20 * * *"),
        ("@daily", "0 0 * * *"),
        ("0 8 * * 1-5", "0 8 * * 1-5"),
    ],
)
def test_recurring_schedule_is_parsed(words, cron):
    assert parse_schedule(words, ZONE, SATURDAY).cron == cron


@pytest.mark.parametrize(
    ("words", "expected_text"),
    [
        ("in 2", "'in"),
        ("banana", "'banana'"),
        ("tomorrow at 9 blah", "'blah'"),
        ("in 2 hours at 5", "'at 5'"),
    ],
)
def test_syntax_error_names_the_unread_words(words, expected_text):
    with pytest.raises(TimeSyntaxError, match=expected_text):
        parse_schedule(words, ZONE, SATURDAY)


@pytest.mark.parametrize(
    ("words", "expected_pattern", "corrected_words"),
    [
        ("2023-01-05T10:00", "5 Jan 2023 10:00.*Sat 2 Jan 2027 17:30", "2027-01-05T10:00"),
        ("01/02/2027", "February.*January|January.*February", "13/02/2027"),
        ("every 0 minutes", "'every 0 minutes'", "every 5 minutes"),
        ("every month", '"every month on the 1st"', "every month on the 1st"),
        ("every month on the 31st", '"the last day"', "every month on the 28th"),
        ("friday 9 january", "9 January 2027.*Saturday.*Friday", "saturday 9 january"),
        ("monday the 13th", "Wednesday.*Monday", "wednesday the 13th"),
        ("tomorrow at 5:30", "05:30.*17:30", "tomorrow at 5:30pm"),
        ("every day at 6.59", "06:59.*18:59", "every day at 6.59pm"),
        ("15h", '"at 15h".*"in 15h"', "in 15h"),
        ("17", '"at 17"', "at 17"),
        ("ten to six", '"at 10 to 6".*"10-6"', "at ten to six pm"),
        ("friday at midnight", '"00:00".*"end of day"', "friday at 00:00"),
        ("3pm IST", "IST", "3pm Kolkata time"),
        ("2027-03-01 09:00-05:00", '-05:00.*"T"', "2027-03-01T09:00-05:00"),
        ("30 feb", "'30 feb'", "28 feb"),
        ("2 jan at 5pm", "2 Jan 2027 17:00.*2 Jan 2027 17:30", "2 jan at 6pm"),
        ("mon-fri at 8", '"every"', "every mon-fri at 8"),
        ("tomorrow morning at 9pm", r"\b9\b.*morning", "tomorrow morning at 9am"),
        ("every monday at 9 and friday at 5", "'every monday at 9 and friday at 5'", "every monday and friday at 9"),
        ("every second monday", '"of the month"', "every second monday of the month"),
        ("biweekly", '"every 2 weeks"', "every 2 weeks"),
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "BYMONTHDAY=30", "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=28"),
        ("FREQ=DAILY;BYHOUR=25", "BYHOUR=25", "FREQ=DAILY;BYHOUR=23"),
        ("FREQ=DAILY;UNTIL=20200101", "UNTIL=20200101", "FREQ=DAILY;UNTIL=20300101"),
        ("61 8 * * *", "cron", "59 8 * * *"),
        pytest.param("at 9" + " " * 200, r"\b200\b.*\b204\b", "at 9" + " " * 196, id="too long"),
    ],
)
def test_past_or_ambiguous_time_is_rejected_with_its_cause(words, expected_pattern, corrected_words):
    with pytest.raises(HarkenError, match=expected_pattern) as raised:
        parse_schedule(words, ZONE, SATURDAY)
    assert not isinstance(raised.value, TimeSyntaxError)
    assert parse_schedule(corrected_words, ZONE, SATURDAY).find_next_due(SATURDAY) > SATURDAY


def test_every_other_week_begins_with_the_next_such_day():
    schedule = parse_schedule("every other Tuesday at 7pm", ZONE, SATURDAY)
    first = schedule.find_next_due(SATURDAY)
    assert [format_local_time(first), format_local_time(schedule.find_next_due(first))] == [
        "01-05 19:00",
        "01-19 19:00",
    ]


def test_a_duration_keeps_its_length_over_a_clock_change():
    before = datetime(2027, 3, 28, 1, 30, tzinfo=ZoneInfo(ZONE)).timestamp()
    assert parse_time("in 2 hours", ZONE, before) - before == 7200


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=6))
def test_arbitrary_text_returns_a_future_time_or_raises_harken_error(words):
    try:
        schedule = parse_schedule(" ".join(words), ZONE, SATURDAY)
    except HarkenError:
        return
    assert schedule.find_next_due(SATURDAY) > SATURDAY


@pytest.mark.parametrize(
    ("words", "past", "start", "end"),
    [
        ("today", False, "2027-03-24 00:00", "2027-03-25 00:00"),
        ("Wednesday", False, "2027-03-24 00:00", "2027-03-25 00:00"),
        ("24 march", False, "2027-03-24 00:00", "2027-03-25 00:00"),
        ("24 march", True, "2027-03-24 00:00", "2027-03-25 00:00"),
        ("next wednesday", False, "2027-03-31 00:00", "2027-04-01 00:00"),
        ("this weekend", False, "2027-03-27 00:00", "2027-03-29 00:00"),
        ("next week", False, "2027-03-29 00:00", "2027-04-05 00:00"),
        ("last month", False, "2027-02-01 00:00", "2027-03-01 00:00"),
        ("december", False, "2027-12-01 00:00", "2028-01-01 00:00"),
        ("december", True, "2026-12-01 00:00", "2027-01-01 00:00"),
        ("the next 7 days", False, "2027-03-24 14:30", "2027-03-31 14:30"),
        ("in 3 days", False, "2027-03-27 00:00", "2027-03-28 00:00"),
        ("2020-02-29", False, "2020-02-29 00:00", "2020-03-01 00:00"),
        ("yesterday", True, "2027-03-23 00:00", "2027-03-24 00:00"),
        ("since monday", True, "2027-03-22 00:00", "2027-03-25 00:00"),
        ("until friday", False, "2027-03-24 00:00", "2027-03-27 00:00"),
        ("friday to monday", False, "2027-03-26 00:00", "2027-03-30 00:00"),
        ("monday to friday next week", False, "2027-03-29 00:00", "2027-04-03 00:00"),
        ("3-5 april", False, "2027-04-03 00:00", "2027-04-06 00:00"),
        ("between 30 dec and 2 jan 2029", False, "2028-12-30 00:00", "2029-01-03 00:00"),
        ("tomorrow afternoon", False, "2027-03-25 12:00", "2027-03-25 18:00"),
        ("tomorrow 10pm-1am", False, "2027-03-25 22:00", "2027-03-26 01:00"),
        ("2027-04-01/2027-04-03", False, "2027-04-01 00:00", "2027-04-04 00:00"),
        ("2027-04-01T09:00/PT2H", False, "2027-04-01 09:00", "2027-04-01 11:00"),
        ("20 march - 30 march", False, "2027-03-20 00:00", "2027-03-31 00:00"),
        ("monday to friday", False, "2027-03-22 00:00", "2027-03-27 00:00"),
        ("wednesday 10 february", False, "2027-02-10 00:00", "2027-02-11 00:00"),
        ("10 january", False, "2028-01-10 00:00", "2028-01-11 00:00"),
        ("monday", False, "2027-03-29 00:00", "2027-03-30 00:00"),
        ("the 31st", False, "2027-03-31 00:00", "2027-04-01 00:00"),
        ("the 3rd", False, "2027-04-03 00:00", "2027-04-04 00:00"),
        ("til friday 5pm", False, "2027-03-24 00:00", "2027-03-26 17:00"),
        ("friday before 5pm", False, "2027-03-26 00:00", "2027-03-26 17:00"),
        ("monday after 5pm", True, "2027-03-22 17:00", "2027-03-23 00:00"),
        ("friday week", False, "2027-04-02 00:00", "2027-04-03 00:00"),
        ("the week of april 7", False, "2027-04-05 00:00", "2027-04-12 00:00"),
        ("second week of may", False, "2027-05-08 00:00", "2027-05-15 00:00"),
        ("the last week of next month", False, "2027-04-24 00:00", "2027-05-01 00:00"),
        ("Q3", False, "2027-07-01 00:00", "2027-10-01 00:00"),
        ("2025", True, "2025-01-01 00:00", "2026-01-01 00:00"),
        ("last wednesday", True, "2027-03-17 00:00", "2027-03-18 00:00"),
        ("the 3rd", True, "2027-03-03 00:00", "2027-03-04 00:00"),
        ("3 days ago", True, "2027-03-21 00:00", "2027-03-22 00:00"),
        ("2 hours ago", True, "2027-03-24 12:30", "2027-03-25 00:00"),
        ("24h", True, "2027-03-23 14:30", "2027-03-24 14:30"),
    ],
)
def test_period_is_parsed(words, past, start, end):
    now = datetime(2027, 3, 24, 14, 30, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    assert [f"{edge:%Y-%m-%d %H:%M}" for edge in parse_period(words, "Europe/Berlin", now, past=past)] == [start, end]


def list_accepting_parsers(text):
    accepting = []
    for parse in (parse_schedule, parse_period, parse_event_start):
        try:
            parse(text, ZONE, SATURDAY)
        except HarkenError:
            continue
        accepting.append(parse)
    return accepting


@settings(max_examples=500)
@given(
    st.sampled_from(VALID_TEXTS),
    st.one_of(
        st.from_regex(r"[a-zß]{0,3}[jx]q[a-z]{0,3}", fullmatch=True), st.sampled_from(["明天", "🙂", "#", "not"])
    ),
    st.data(),
)
def test_inserted_unknown_token_is_never_accepted(text, unknown_token, data):
    assert list_accepting_parsers(text)
    words = text.split()
    words.insert(data.draw(st.integers(0, len(words))), unknown_token)
    assert not list_accepting_parsers(" ".join(words))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("every other day", ["01-03 09:00", "01-05 09:00", "01-07 09:00"]),
        ("every other month on the 1st", ["02-01 09:00", "04-01 09:00", "06-01 09:00"]),
        ("the last working day of every month at 4", ["01-29 16:00", "02-26 16:00", "03-31 16:00"]),
        ("every 3 days starting 26 march at 7pm", ["03-26 19:00", "03-29 19:00", "04-01 19:00"]),
        ("daily at 8 until monday", ["01-03 08:00", "01-04 08:00"]),
        ("every monday at 9am PT", ["01-04 18:00", "01-11 18:00", "01-18 18:00"]),
        ("RRULE:FREQ=WEEKLY;BYDAY=MO,WE;BYHOUR=8;COUNT=2", ["01-04 08:00", "01-06 08:00"]),
        (
            "DTSTART;TZID=America/New_York:20270301T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2",
            ["03-01 15:00", "03-15 14:00", "03-29 15:00"],
        ),
    ],
)
def test_recurrence_occurrences(text, expected):
    schedule = parse_schedule(text, ZONE, SATURDAY)
    occurrences = [SATURDAY]
    while len(occurrences) < 4 and (due := schedule.find_next_due(occurrences[-1])):
        occurrences.append(due)
    assert [format_local_time(due) for due in occurrences[1:]] == expected


@pytest.mark.parametrize(
    ("locale", "text", "expected"),
    [
        ("de_DE.UTF-8", "am Freitag um 3 Uhr", "01-08 15:00"),
        ("de_DE.UTF-8", "übermorgen", "01-04 09:00"),
        ("de_DE.UTF-8", "3/4/2027", "04-03 09:00"),
        ("de_DE.UTF-8", "tomorrow at 9", "01-03 09:00"),
        ("fr_FR", "demain 15h", "01-03 15:00"),
        ("es_MX.UTF-8", "mañana por la mañana", "01-03 09:00"),
        ("ru_RU.UTF-8", "через 2 часа", "01-02 19:30"),
        ("zh_CN.UTF-8", "明天下午3点", "01-03 15:00"),
        ("ja_JP.UTF-8", "3月5日 15時30分", "03-05 15:30"),
    ],
)
def test_locale_language_is_read(monkeypatch, locale, text, expected):
    monkeypatch.setenv("LC_ALL", locale)
    assert format_local_time(parse_local_schedule(text, ZONE, SATURDAY).start) == expected


@pytest.mark.parametrize(
    ("locale", "text", "cause"),
    [
        ("de_DE", "morgen um halb 9", "halb"),
        ("de_DE", "Montag 5. Januar", "Tuesday.*Monday"),
        ("fr_FR", "9h", '"at 9h".*"in 9h"'),
        ("zh_CN", "29日", "'in'.*'at'"),
        ("en_GB", "morgen", "'morgen'"),
        ("xx_XX", "morgen", "'morgen'"),
    ],
)
def test_locale_text_is_rejected_under_the_same_rule(monkeypatch, locale, text, cause):
    monkeypatch.setenv("LC_ALL", locale)
    with pytest.raises(HarkenError, match=cause):
        parse_local_schedule(text, ZONE, SATURDAY)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("4:30", "01-08 16:30"), ("until 6", "01-08 18:00"), ("1h30", "01-08 16:30"), ("1am", "01-09 01:00")],
)
def test_event_end_follows_its_start(text, expected):
    start, _ = parse_event_start("friday at 3", ZONE, SATURDAY)
    assert f"{parse_event_end(text, start, ZONE, SATURDAY):%m-%d %H:%M}" == expected


def test_event_start_accepts_a_range_of_days():
    assert parse_event_start("march 3-5", ZONE, SATURDAY) == (date(2027, 3, 3), date(2027, 3, 6))


def test_dry_run_needs_no_daemon_and_stores_nothing(harken):
    result = harken.run_cli_json("remind", "--dry-run", "5 july 2040 at 3pm ET", "call")
    assert datetime.fromisoformat(result["due"]) == datetime(2040, 7, 5, 21, tzinfo=ZoneInfo(ZONE))
    assert not harken.home.store.exists()
