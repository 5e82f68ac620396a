import json
import random

import httpx
import pytest

from harken.integrations.web.feeds import find_new_entries
from harken.net.http_client import Page


def build_item(title, link="", guid="", day=0, text="", extra=""):
    fields = {"title": title, "link": link.replace("&", "&amp;"), "description": text}
    fields["pubDate"] = f"{day} Mar 2027 08:00:00 GMT" if day else ""
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items() if value)
    guid_element = f'<guid isPermaLink="false">{guid}</guid>' if guid else ""
    return f"<item>{elements}{guid_element}{extra}</item>"


def poll_feed(state, items):
    content = f'<rss version="2.0"><channel>{"".join(items)}</channel></rss>'.encode()
    headers = httpx.Headers({"content-type": "application/rss+xml"})
    next_state, new_items = find_new_entries(
        Page(httpx.URL("https://u:pw@blog.example/a/rss"), 200, headers, content), state
    )
    return json.loads(json.dumps(next_state)), new_items


def list_new_titles(*versions):
    state = {}
    titles = []
    for items in versions:
        state, new_items = poll_feed(state, items)
        titles += [item.title for item in new_items]
    return titles


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("Owls", "/1", "g1", 1, "a"), ("Barn owls", "/1", "g1", 2, "b")),
        (("Owls", "/owls", "g1", 1), ("Barn owls", "/barn-owls", "g1", 1)),
        (("Owls", "/1", "g1"), ("Owls", "/1", "g2")),
        (("Owls", "/1", "g1", 1, "a"), ("Owls", "/1", "g2", 1, "a")),
        (("Brige shut", "/1", "g1", 1, "Use teh ferry"), ("Bridge shut", "/1", "g1", 9, "Use the ferry")),
        (("Brige shut", "/1", "g1", 1, "Use teh ferry"), ("Bridge shut", "/1", "g2", 1, "Use the ferry")),
        (("Brige shut", "/brige", "g1", 1, "Use teh ferry"), ("Bridge shut", "/bridge", "g1", 1, "Use the ferry")),
        (("Bridge shut", "/1", "", 1, "Use teh ferry"), ("Bridge shut", "/1", "", 2, "Use the ferry")),
        (("Gate 4 shut", "/1", "g1", 1, "Use the ferry"), ("Gate 5 shut", "/1", "g1", 2, "Use the ferry")),
        (
            ("Cook", "https://a.example/j?n=1", "g1", 0, "Nihgts"),
            ("Cook", "https://b.example/j?n=1", "g2", 0, "Nights"),
        ),
        (("Owls", "/1"), ("Barn owls", "/1")),
        (("", "https://a.example/1", "", 0, "A note"), ("", "https://b.example/1", "", 0, "A note")),
        (("",), ("",)),
        (("Owls", "http://www.b.example/?p=1&utm_id=1"), ("Barn owls", "https://b.example/?fbclid=2&p=1")),
        (("Owls", "/1?session=a", "g1"), ("Owls", "/1?session=b", "g2")),
        (("Owls", "https://old.example/1", "g1", 1), ("Owls", "https://new.example/owls", "g2", 1)),
    ],
)
def test_changed_entry_is_not_new(before, after):
    assert list_new_titles([build_item(*before)], [build_item(*after)]) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("Owls", "/1", "same"), ("Wrens", "/2", "same")),
        (("Owls", "", "same", 1), ("Wrens", "", "same", 2)),
        (("Outage", "/status", "g1", 1), ("Resolved", "/status", "g2", 2)),
        (("Report", "/latest", "g1", 1, "a"), ("Report", "/latest", "g2", 2, "b")),
        (("Comic", "/view?id=1", "", 1), ("Comic", "/view?id=2", "", 2)),
        (("Release", "/log#v1"), ("Release 2", "/log#v2")),
        (("Cook", "/vacancy?n=7", "v7", 0, "Kitchen 1"), ("Cook", "/vacancy?n=8", "v8", 0, "Kitchen 2")),
        (("Cook", "/vacancy/7", "v7", 0, "Apply now"), ("Cook", "/vacancy/8", "v8", 0, "Apply now")),
        (("Room", "/ad?ref=7", "7", 0, "Mill Lane"), ("Room", "/ad?ref=8", "8", 0, "Quay Street")),
        (("Lift broken", "/now", "s1", 4, "Take the stairs"), ("Pool shut", "/now", "s2", 4, "No heating")),
        (("Pier A shut", "/now", "s1", 4), ("Pier B shut", "/now", "s2", 4)),
        (("Tide 3 May", "/tide", "t", 3, "High at 6:10"), ("Tide 4 May", "/tide", "t", 4, "High at 7:02")),
        (("Word of the day", "/word", "w", 3, "Petrichor"), ("Word of the day", "/word", "w", 4, "Susurrus")),
        (("Word of the day", "/word", "", 3, "Petrichor"), ("Word of the day", "/word", "", 4, "Susurrus")),
        (("Cook", "/cook", "c", 5, "Apply now"), ("Porter", "/porter", "p", 5, "Apply now")),
        (("Bay A", "/a", "", 5, "Apply now"), ("Bay B", "/b", "", 5, "Apply now")),
        (("Moths", "/moths", "same", 5, "At night"), ("Bees", "/bees", "same", 5, "By day")),
        (("Ice on roads", "/warn", "w1", 2, "Drive slowly"), ("Ice on roads", "/warn", "w2", 3, "Drive slowly")),
    ],
)
def test_other_entry_is_new(before, after):
    old_item = build_item(*before)
    assert list_new_titles([old_item], [build_item(*after)]) == [after[0]]
    assert list_new_titles([old_item], [build_item(*after), old_item]) == [after[0]]


@pytest.mark.parametrize("guid_style", ["stable", "shared", "missing", "rotating", "positional"])
@pytest.mark.parametrize("has_dates", [True, False])
def test_each_entry_is_new_once_however_the_feed_is_shuffled(guid_style, has_dates):
    generator = random.Random(15)
    versions = []
    listed_numbers = []
    for poll_index in range(12):
        numbers = generator.choices(range(1, 16), k=5)
        listed_numbers.append(set(numbers))
        items = []
        for index, number in enumerate(numbers):
            guids = {
                "stable": f"g{number}",
                "shared": "g",
                "rotating": f"{poll_index}-{index}",
                "positional": f"g{index}",
            }
            link = f"/{number}?utm_campaign={poll_index}"
            items.append(build_item(f"Post {number}", link, guids.get(guid_style, ""), number if has_dates else 0))
        versions.append(items)
    expected = [f"Post {number}" for number in set().union(*listed_numbers) - listed_numbers[0]]
    assert sorted(list_new_titles(*versions)) == sorted(expected)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("<link>../post</link>", "https://blog.example/post"),
        ('<guid>e5</guid><enclosure url="/5.ogg"/>', "https://blog.example/5.ogg"),
        ('<guid>https://blog.example/5</guid><enclosure url="/5.ogg"/>', "https://blog.example/5"),
        ("<link>javascript:run()</link>", ""),
    ],
)
def test_link_is_absolute_and_falls_back_to_the_enclosure(extra, expected):
    state, _ = poll_feed({}, [])
    _, (item,) = poll_feed(state, [build_item("Five", extra=extra)])
    assert item.link == expected


def test_state_of_the_released_version_causes_no_false_or_lost_entry():
    state = {"marks": ["c264a6d9fcb3a020", "82ad42153efe3db1", "955943c0f6fc012b"], "title": ""}
    owls = build_item("Owls", "/1", "g1", 1)
    wrens = build_item("Wrens", "/2")
    state, new_items = poll_feed(state, [build_item("Larks", "/3", "g3", 3), owls])
    assert [item.title for item in new_items] == ["Larks"]
    assert poll_feed(state, [wrens, owls])[1] == []


def test_regenerated_guids_and_dates_are_not_new():
    def build_version(day):
        return [build_item(title, f"/{title}", f"{title}{day}", day, "Text") for title in ("Owls", "Bees")]

    assert list_new_titles(build_version(1), build_version(8), build_version(20)) == []
    item = build_item("Owls", "/1", "g1", 1, "Text")
    assert list_new_titles([item], [item.replace("g1", "g2").replace("08:00", "08:30")]) == []


def test_correction_is_not_new_after_the_entry_was_overwritten():
    menus = [("Leek pie", 1, "With peas"), ("Fish stwe", 2, "And bread"), ("Fish stew", 2, "And bread")]
    versions = [[build_item(title, "/menu", "menu", day, text)] for title, day, text in menus]
    assert list_new_titles(*versions) == ["Fish stwe"]


def test_return_to_an_earlier_status_is_new():
    versions = [[build_item(title, "/status", "status")] for title in ("Running", "Stopped", "Running", "Running")]
    assert list_new_titles(*versions) == ["Stopped", "Running"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (("Brige shut", "/1", "g1", 1, "Use the ferry"), []),
        (("Bridge shut", "/1", "g1", 2, "Use the ferry"), []),
        (("Brige shut", "https://moved.example/1", "g2", 1, "Use the ferry"), []),
        (("Road open", "/1", "g1", 2, "No delays"), ["Road open"]),
    ],
)
def test_signature_without_excerpts_causes_no_false_or_lost_entry(fields, expected):
    state, _ = poll_feed({}, [build_item("Brige shut", "/1", "g1", 1, "Use the ferry")])
    digests = state["entries"][0].split(",")[:7]
    _, new_items = poll_feed({"entries": [",".join(digests)]}, [build_item(*fields)])
    assert [item.title for item in new_items] == expected
