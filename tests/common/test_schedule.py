from datetime import datetime
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from harken.common.schedule import Schedule

ZONE = "Europe/Berlin"


def build_timestamp(*parts):
    return datetime(*parts, tzinfo=ZoneInfo(ZONE)).timestamp()


def list_due_times(schedule, timestamp, count):
    due_times = []
    for _ in range(count):
        timestamp = schedule.find_next_due(timestamp)
        due_times.append(f"{datetime.fromtimestamp(timestamp, ZoneInfo(ZONE)):%d %H:%M}")
    return due_times


def test_weekday_cron_keeps_local_time_when_dst_ends():
    weekdays = Schedule(ZONE, cron="0 9 * * 1-5")
    assert list_due_times(weekdays, build_timestamp(2026, 10, 22, 12), 3) == ["23 09:00", "26 09:00", "27 09:00"]


def test_ambiguous_local_time_fires_once_and_nonexistent_local_time_is_shifted():
    nightly = Schedule(ZONE, cron="30 2 * * *")
    assert list_due_times(nightly, build_timestamp(2026, 10, 24, 12), 2) == ["25 02:30", "26 02:30"]
    assert list_due_times(nightly, build_timestamp(2026, 10, 25, 2, 10) + 3600, 1) == ["26 02:30"]
    assert list_due_times(nightly, build_timestamp(2027, 3, 27, 12), 2) == ["28 03:00", "29 02:30"]


def test_hour_intervals_use_elapsed_time_and_day_intervals_use_local_time():
    start = build_timestamp(2027, 3, 28, 0)
    assert list_due_times(Schedule(ZONE, start, every=7200), start, 2) == ["28 03:00", "28 05:00"]
    assert list_due_times(Schedule(ZONE, start, every=86400), start, 2) == ["29 00:00", "30 00:00"]


@given(
    st.sampled_from(["*/20 * * * *", "30 2 * * *", "0 9 * * 1-5", 5400, 86400]),
    st.sampled_from([build_timestamp(2026, 10, 23), build_timestamp(2027, 3, 26)]),
    st.integers(0, 5 * 86400),
)
def test_find_elapsed_occurrences_agrees_with_find_next_due(rule, start, gap):
    schedule = Schedule(ZONE, start, cron=rule) if isinstance(rule, str) else Schedule(ZONE, start, every=rule)
    due_times = [schedule.find_next_due(start)]
    now = due_times[0] + gap
    while (next_due := schedule.find_next_due(due_times[-1])) <= now:
        due_times.append(next_due)
    assert schedule.find_elapsed_occurrences(due_times[0], now) == (due_times[-1], len(due_times))


def test_elapsed_occurrence_count_is_capped():
    start = build_timestamp(2020, 1, 1)
    last_due = build_timestamp(2027, 1, 1)
    assert Schedule(ZONE, cron="* * * * *").find_elapsed_occurrences(start, last_due + 5) == (last_due, 1000)
