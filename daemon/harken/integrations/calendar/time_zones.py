"""Resolve the TZIDs of one VCALENDAR."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from io import StringIO
from zoneinfo import ZoneInfo, available_timezones

from dateutil.tz import tzical
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from harken.integrations.calendar.components import Component

_OFFSET = r"(?:UTC|GMT)? ?(?:(?P<sign>[-+])(?P<hours>[01]?\d)(?:[:.]?(?P<minutes>[0-5]\d))?)?"
_OBSERVANCE_PROPERTIES = ("DTSTART", "RRULE", "RDATE", "EXDATE", "TZOFFSETFROM", "TZOFFSETTO")
# Producers write these all year for the region's time. CST, MST, BST and IST each name several regions.
_ABBREVIATIONS = {
    "est": "America/New_York",
    "edt": "America/New_York",
    "pst": "America/Los_Angeles",
    "pdt": "America/Los_Angeles",
    "cest": "Europe/Berlin",
}


class ZoneResolver:
    """Resolves and caches the TZIDs of `calendar`, from IANA names, its VTIMEZONEs and Windows names."""

    def __init__(self, calendar: Component) -> None:
        definitions = calendar.list_children("VTIMEZONE")
        self._definitions = {_normalize_tzid(zone.get_raw_value("TZID")): zone for zone in definitions}
        self._zones: dict[str, tzinfo | None] = {}
        self.default_tzid = calendar.get_raw_value("X-WR-TIMEZONE")

    def resolve_tzid(self, tzid: str) -> tzinfo | None:
        """Return the zone that `tzid` names in this calendar, or None if that is unknown."""
        if tzid not in self._zones:
            name = _normalize_tzid(tzid)
            # Embedded copies of IANA zones are often outdated or cover only a few years.
            self._zones[tzid] = (
                _find_iana_zone(name) or _build_zone(self._definitions.get(name)) or _find_named_zone(name)
            )
        return self._zones[tzid]

    def clear_cache(self) -> None:
        """Discard the resolved zones. dateutil's are corrupt after an exception has interrupted a lookup."""
        self._zones.clear()


def _normalize_tzid(tzid: str) -> str:
    return tzid.replace("\\", "").strip('" ').lower()


@cache
def _index_iana_names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def _find_iana_zone(name: str) -> tzinfo | None:
    """Return the zone of an Area/City `name`, which may have a prefix such as "/mozilla.org/20050126_1/"."""
    segments = name.replace(" ", "_").split("/")[-4:]
    for index in range(len(segments) - 1):
        if key := _index_iana_names().get("/".join(segments[index:])):
            return ZoneInfo(key)
    return None


def _build_zone(definition: Component | None) -> tzinfo | None:
    """Return the zone that the VTIMEZONE `definition` describes, or None if it is absent or invalid."""
    if definition is None or not definition.is_closed:
        return None
    zone = Component("VTIMEZONE", {"TZID": ["TZID:custom"]})
    for observance in definition.children:
        values = {
            name: [line.partition(":")[2].strip().upper() for line in observance.lines.get(name, [])]
            for name in _OBSERVANCE_PROPERTIES
        }
        if observance.invalid_lines or any("FREQ=YEARLY" not in rule for rule in values["RRULE"]):
            return None
        if values["RRULE"]:
            # Outlook starts its rules in 1601, and dateutil scans every transition for each lookup.
            values["DTSTART"] = [re.sub("^1601", "1971", start) for start in values["DTSTART"]]
        lines = {name: [f"{name}:{value}" for value in values[name]] for name in values}
        zone.children.append(Component(observance.name, lines))
    with suppress(ValueError, TypeError, IndexError):
        resolved_zone: tzinfo | None = tzical(StringIO("\n".join(zone.dump_lines()))).get()
        return resolved_zone
    return None


def _find_named_zone(name: str) -> tzinfo | None:
    """Return the zone of a Windows name, a UTC offset or one of Outlook's display names."""
    name = name.removeprefix("tzone://microsoft/").strip("/")
    if name == "z":
        return UTC
    if name and (match := re.fullmatch(_OFFSET, name, re.IGNORECASE)):
        return timezone(_parse_offset(match))
    if match := re.fullmatch(rf"\({_OFFSET}\)\s*(?P<label>.*)", name, re.IGNORECASE):
        return _find_labelled_zone(match["label"], _parse_offset(match))
    key = _ABBREVIATIONS.get(name) or _find_windows_key(name) or _index_iana_names().get(name)
    return ZoneInfo(key) if key and key != "MST" else None


def _find_windows_key(name: str) -> str | None:
    standard_name = re.sub(r"( standard| daylight)? time( \((us & )?canada\))?$", " standard time", name)
    return next((key for windows, key in WINDOWS_TO_OLSON.items() if windows.lower() in (name, standard_name)), None)


def _parse_offset(match: re.Match[str]) -> timedelta:
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    return -offset if match["sign"] == "-" else offset


def _find_labelled_zone(label: str, standard_offset: timedelta) -> tzinfo | None:
    """Return the zone of the region or a city in `label`. The offset alone says nothing about daylight saving."""
    if label.startswith("coordinated universal time"):
        return timezone(standard_offset)
    cities = [city.strip().replace(" ", "_") for city in re.split("[,:;/]", label)]
    keys = [key for city in cities for name, key in _index_iana_names().items() if name.endswith(f"/{city}")]
    year = datetime.now(UTC).year
    for key in filter(None, [_find_windows_key(label), *keys]):
        zone = ZoneInfo(key)
        offsets = [datetime(year, month, 1, tzinfo=zone).utcoffset() or timedelta() for month in (1, 7)]
        if min(offsets) == standard_offset:
            return zone
    return None
