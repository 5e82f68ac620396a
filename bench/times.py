"""How often a time that people typed is read correctly, misread or refused.

The input is the date and time expressions of Microsoft's Recognizers-Text test specifications (MIT), as JSON lines
with `text`, `language`, `type`, `reference_time` and `expected`. A row counts if it names one future date or time.
"""

import argparse
import json
import os
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from harken.common.errors import HarkenError
from harken.common.time_parser.locale_language import parse_local_schedule

LOCALES = {
    "Chinese": "zh_CN",
    "Dutch": "nl_NL",
    "English": "en_US",
    "EnglishOthers": "en_GB",
    "French": "fr_FR",
    "German": "de_DE",
    "Hindi": "hi_IN",
    "Italian": "it_IT",
    "Japanese": "ja_JP",
    "Portuguese": "pt_BR",
    "Spanish": "es_ES",
    "Turkish": "tr_TR",
}


def list_future_values(row, now):
    """Return each expected date or datetime of `row` that is later than `now`."""
    values = []
    for expected in row["expected"]:
        try:
            if expected["type"] == "time":
                instant = datetime.combine(now, time.fromisoformat(expected["value"]), UTC)
                values.append(instant if instant > now else instant + timedelta(days=1))
            elif expected["type"] == "datetime":
                values.append(datetime.fromisoformat(expected["value"]).replace(tzinfo=UTC))
            elif expected["type"] == "date":
                values.append(date.fromisoformat(expected["value"]))
        except KeyError, ValueError:  # The value is "not resolved".
            continue
    return [value for value in values if value > (now if isinstance(value, datetime) else now.date())]


def score_rows(path):
    """Yield (row, outcome, result) for each row that counts. The outcome is right, wrong or refused."""
    for row in map(json.loads, Path(path).read_text().splitlines()):
        now = datetime.fromisoformat(row["reference_time"]).replace(tzinfo=UTC)
        values = list_future_values(row, now)
        if not values:
            continue
        os.environ["LC_ALL"] = LOCALES[row["language"]]
        try:
            schedule = parse_local_schedule(row["text"], "UTC", now.timestamp())
        except HarkenError as error:
            yield row, "refused", error.cause
            continue
        due = datetime.fromtimestamp(schedule.find_next_due(now.timestamp()), UTC)
        is_right = not schedule.is_recurring and (due in values or due.date() in values)
        yield row, "right" if is_right else "wrong", str(schedule)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="the JSON lines file")
    parser.add_argument("--show", choices=["wrong", "refused"], help="also print the rows with this outcome")
    arguments = parser.parse_args()
    counts = defaultdict(Counter)
    for row, outcome, result in score_rows(arguments.path):
        language = row["language"].removesuffix("Others")
        counts[language][outcome] += 1
        if language != "English":
            counts["all but English"][outcome] += 1
        if outcome == arguments.show:
            expected = [value.get("value") for value in row["expected"]]
            print(language, repr(row["text"]), row["reference_time"], expected, result, sep=" | ")
    for language, outcomes in sorted(counts.items()):
        total = outcomes.total()
        right = outcomes["right"]
        wrong = outcomes["wrong"]
        print(
            f"{language:16}{total:5} rows {right:4} right ({right / total:4.0%}) {wrong:3} wrong ({wrong / total:.1%})"
        )


if __name__ == "__main__":
    main()
