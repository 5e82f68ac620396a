"""Rules for time zones: abbreviations, UTC offsets, IANA names and cities."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from harken.common.errors import HarkenError
from harken.common.time_parser.terms import Grammar, Term, Zone

ZONE_GRAMMAR = Grammar()

# People write EST all year, so a seasonal abbreviation stands for its region, with daylight saving time.
_REGION_ABBREVIATIONS = {
    "UTC": "utc gmt z zulu",
    "America/New_York": "et est edt eastern",
    "America/Chicago": "ct cst cdt central",
    "America/Denver": "mt mst mdt mountain",
    "America/Los_Angeles": "pt pst pdt pacific",
    "America/Anchorage": "akst akdt",
    "America/Sao_Paulo": "brt",
    "Pacific/Honolulu": "hst",
    "Pacific/Auckland": "nzt nzst nzdt",
    "Europe/London": "bst uk",
    "Europe/Lisbon": "wet",
    "Europe/Berlin": "cet cest",
    "Europe/Athens": "eet eest",
    "Europe/Moscow": "msk",
    "Africa/Johannesburg": "sast",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Asia/Shanghai": "beijing china",
    "Asia/Kolkata": "india",
    "Asia/Tokyo": "jst",
    "Asia/Seoul": "kst",
    "Australia/Sydney": "aet aest aedt",
    "Australia/Perth": "awst",
}
_REGIONS = {name: zone for zone, names in _REGION_ABBREVIATIONS.items() for name in names.split()}
_AMBIGUOUS_ABBREVIATIONS = ("ist", "ast", "gst")
# Arizona and Queensland use these all year, so in summer they name two different offsets.
_YEAR_ROUND_ABBREVIATIONS = ("mst", "aest")
_OFFSET = r"([-+]) (\d\d?):?(\d\d)?"


@cache
def _index_zone_names() -> dict[str, str]:
    """Return the IANA names by their lower-case form, and by their city."""
    names = sorted(name for name in available_timezones() if "/" in name and not name.startswith(("Etc/", "US/")))
    by_city = {name.rpartition("/")[2].replace("_", " ").lower(): name for name in names}
    return by_city | {name.lower(): name for name in available_timezones() if "/" in name}


@ZONE_GRAMMAR.add_rule(rf"({'|'.join([*_REGIONS, *_AMBIGUOUS_ABBREVIATIONS])})(?:(?: standard| daylight)? time)?")
def _read_abbreviation(match: re.Match[str]) -> list[Term]:
    return [Zone(match[1])]


@ZONE_GRAMMAR.add_rule(rf"(?:utc|gmt) {_OFFSET}")
@ZONE_GRAMMAR.add_rule(r"(\+) (\d\d):?(\d\d)")
def _read_offset(match: re.Match[str]) -> list[Term] | None:
    hours = int(match[2])
    minutes = int(match[3] or 0)
    return [Zone(f"{match[1]}{hours:02}:{minutes:02}")] if hours <= 14 and minutes < 60 else None


@ZONE_GRAMMAR.add_rule(r"([a-z]+(?: / [a-z_]+){1,2})(?: time)?")
@ZONE_GRAMMAR.add_rule(r"([a-z]{4,}) time")
@ZONE_GRAMMAR.add_rule(r"([a-z]+ [a-z]+) time")
def _read_zone_name(match: re.Match[str]) -> list[Term] | None:
    name = _index_zone_names().get(match[1].replace(" / ", "/"))
    return [Zone(name)] if name else None


@ZONE_GRAMMAR.add_rule("(?:local|my) time")
def _read_local_zone(_: re.Match[str]) -> list[Term]:
    return []


def resolve_zone(zone: Zone, local_time: datetime) -> tzinfo:
    """Return the zone that `zone` names around `local_time`, which is in the owner's zone.

    An abbreviation that the owner's zone has at that time, such as CST in China, means the owner's zone.
    """
    if zone.name[0] in "+-":
        offset = timedelta(hours=int(zone.name[1:3]), minutes=int(zone.name[4:]))
        return timezone(-offset if zone.name[0] == "-" else offset)
    if "/" in zone.name:
        return ZoneInfo(zone.name)
    if local_time.tzinfo and local_time.tzname() == zone.name.upper() and _REGIONS.get(zone.name) != "UTC":
        return local_time.tzinfo
    region = ZoneInfo(_REGIONS[zone.name]) if zone.name in _REGIONS else None
    if region is None or (zone.name in _YEAR_ROUND_ABBREVIATIONS and local_time.astimezone(region).dst()):
        raise HarkenError(
            f"{zone.name.upper()} names more than one time zone.", 'Name a city, as in "Kolkata time" or "Denver time".'
        )
    return region
