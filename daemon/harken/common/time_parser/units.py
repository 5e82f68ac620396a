"""The units of fixed length and the 12-hour clock, which literals and times in words share."""

# Each canonical token with its other spellings. The tokenizer reads "second" by context, since it is also an ordinal.
UNIT_SPELLINGS = {
    "sec": ("s", "secs", "seconds"),
    "minute": ("m", "min", "mins", "minutes"),
    "hour": ("hr", "hrs", "hours"),
    "day": ("d", "days"),
    "week": ("w", "wk", "wks", "weeks"),
}
CANONICAL_UNITS = {spelling: unit for unit, spellings in UNIT_SPELLINGS.items() for spelling in spellings}

# "h" stays a token of its own, because "18h" is also a time of day.
UNIT_SECONDS = {"sec": 1, "minute": 60, "hour": 3600, "h": 3600, "day": 86400, "week": 7 * 86400}


def convert_to_24_hour(hour: int, meridiem: str) -> int:
    """Return the hour from 0 to 23 for `hour` with the `meridiem` "am" or "pm"."""
    return hour % 12 + (12 if meridiem == "pm" else 0)
