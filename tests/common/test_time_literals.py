import re
import subprocess
import sys
from datetime import time

import pytest

from harken.common.time_parser.literals import parse_seconds, parse_time_of_day
from harken.common.time_parser.parser import parse_time
from harken.common.time_parser.units import CANONICAL_UNITS, UNIT_SECONDS


@pytest.mark.parametrize(("text", "length"), [("30s", 30), ("5M", 300), ("1h 30m", 5400), ("2 days", 172800)])
def test_duration_is_parsed(text, length):
    assert parse_seconds(text) == length


@pytest.mark.parametrize("text", ["5", 5, "1 month", "-1s", ""])
def test_invalid_duration_is_rejected(text):
    with pytest.raises(ValueError, match=re.escape(repr(text))):
        parse_seconds(text)


@pytest.mark.parametrize("unit", ["second", *UNIT_SECONDS, *CANONICAL_UNITS])
def test_literal_and_words_agree_on_every_unit(unit):
    now = 1_800_000_000
    assert parse_seconds(f"2 {unit}") == parse_time(f"in 2 {unit}", "UTC", now) - now


@pytest.mark.parametrize(
    ("value", "expected"),
    [(7, time(7)), ("7.30 PM", time(19, 30)), ("12am", time(0)), ("24:00", time(0)), (time(22), time(22))],
)
def test_time_of_day_is_parsed(value, expected):
    assert parse_time_of_day(value) == expected


@pytest.mark.parametrize(
    ("value", "expected_text"), [("25:00", "hour"), ("7:60", "minute"), ("soon", "'soon'"), ("", "''")]
)
def test_invalid_time_of_day_is_rejected(value, expected_text):
    with pytest.raises(ValueError, match=expected_text):
        parse_time_of_day(value)


def test_config_does_not_import_the_grammar_of_words():
    program = "import sys, harken.config; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "harken.common.time_parser.literals" in module_names
    assert "harken.common.time_parser.terms" not in module_names
