import re

import httpx
import pytest

from harken.integrations.web.page_changes import find_page_changes
from harken.net.http_client import Page


def poll_page(state, html, ignore=("Updated*",)):
    page = Page(httpx.URL("https://clinic.example/"), 200, httpx.Headers({"content-type": "text/html"}), html.encode())
    next_state, items = find_page_changes(page, state, ignore)
    return next_state, "".join(item.text for item in items)


def compare_pages(before, after):
    state, _ = poll_page({}, f"<h1>Clinic</h1>{before}<footer>Updated <b>9:00</b></footer>")
    return poll_page(state, f"<h1>Clinic</h1>{after}<footer>Updated <b>9:05</b></footer>")[1]


RECORDS = [
    "<h2>{}</h2><p>{}</p>",
    "<dt>{}</dt><dd>{}</dd>",
    "<div><b>{}</b><p>{}</p><button>Book</button></div>",
    "<table><tr><td>{}<td>{}</table>",
    "<p>{}</p><p>{}</p>",
    "<li>{}: {}</li>",
]


@pytest.mark.parametrize("record", RECORDS)
def test_exchanged_values_are_a_change(record):
    before = record.format("Monday", "full") + record.format("Friday", "free")
    changes = compare_pages(before, record.format("Monday", "free") + record.format("Friday", "full"))
    assert any(line.startswith("+") and "Monday" in line and "free" in line for line in changes.split("\n")), changes


@pytest.mark.parametrize("record", RECORDS)
def test_reordered_records_are_no_change(record):
    records = [record.format(*values) for values in (("Monday", "full"), ("Friday", "free"), ("Sunday", "full"))]
    assert compare_pages("".join(records), "".join(records[1:] + records[:1])) == ""
    assert compare_pages("".join(records), "".join(reversed(records))) == ""


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("<p>a</p><p>b</p><p>c</p>", "<p>c</p><p>b</p><p>a</p>", ""),
        ("<p>a</p><p>b</p>", "<div><p>a</p></div><a href=?t=2><p>b</p></a><p hidden>c</p>", ""),
        ("<div>Tea</div><div>2 buns</div>", "<ul><li>Tea<li>2 buns</ul>", ""),
        ("<p>Hours</p><p>Daily</p>", "<h3>Hours</h3><blockquote>Daily</blockquote>", ""),
        ("<div>Tea</div><div>3</div>", "<table><tr><td>Tea<td>3</table>", ""),
        ("<p>- 4 °C</p>", "<p>4 °C</p>", "+ 4 °C\n- - 4 °C"),
        ("<p>30</p>", "<p><s>30</s></p>", "+ ~~30~~\n- 30"),
        ("<img alt=Closed>", "<img alt=Open>", "+ [image: Open]\n- [image: Closed]"),
        ("<table><tr><td>1<td>23</table>", "<table><tr><td>12<td>3</table>", "+ | 12 | 3 |\n- | 1 | 23 |"),
        (
            "<h2>Open</h2><p>a</p><p>b</p><h2>Done</h2><p>c</p>",
            "<h2>Open</h2><p>a</p><h2>Done</h2><p>b</p><p>c</p>",
            "+ b (under “Done”)\n- b (under “Open”)",
        ),
    ],
)
def test_changes_are_those_that_a_reader_sees(before, after, expected):
    assert compare_pages(before, after) == expected


def test_state_of_the_released_version_causes_no_false_or_lost_change():
    state = {"lines": ["T", "# Fees", "Visit40", "1. Call", "x"]}
    html = "<title>T</title><h1>Fees</h1><img alt=Logo><table><tr><td>Visit<td>{}</table><ol><li>Call</ol><p hidden>x"
    assert poll_page(state, html.format(40))[1] == ""
    assert poll_page(state, html.format(45))[1].startswith("+ | Visit | 45 |\n- Visit")


@pytest.mark.parametrize("record", RECORDS)
@pytest.mark.parametrize("addition", ["", "<p>Car park shut</p>", "<p>Sunday</p><p>free</p>"])
def test_exchanged_values_are_reported_with_other_changes(record, addition):
    before = "<p>7 online</p>" + record.format("Monday", "full") + record.format("Friday", "free")
    after = f"{addition}<p>9 online</p>" + record.format("Monday", "free") + record.format("Friday", "full")
    changes = compare_pages(before, after).split("\n")
    assert {"+ 9 online", "- 7 online"} <= set(changes)
    assert any(line.startswith("+") and "Monday" in line and "free" in line for line in changes), changes


@pytest.mark.parametrize("record", [*RECORDS, "<p>{}</p><p><b>{}</b></p>", "<p><b>{}</b></p><p>{}</p>"])
def test_reordered_records_are_not_reported_with_other_changes(record):
    records = [record.format(*values) for values in (("Monday", "£10"), ("Friday", "£20"), ("Sunday", "£30"))]
    before = "<p>7 online</p>" + "".join(records)
    after = "<p>9 online</p>" + "".join(records[1:] + records[:1])
    assert compare_pages(before, after) == "+ 9 online\n- 7 online"


@pytest.mark.parametrize(
    ("template", "heading", "row"),
    [
        ("<table>{}</table>", "<tr><th colspan=2>{}", "<tr><td>{}<td>30 min"),
        ("<table>{}</table>", "<tr><td colspan=2>{}", "<tr><td>{}<td>30 min"),
        ("{}", "<p><strong>{}</strong></p>", "<p>{}</p>"),
        ("{}", "<b>{}</b><br>", "{}<br>"),
        ("{}", '<div style="font-weight:700">{}</div>', "<div>{}</div>"),
    ],
)
def test_row_under_another_heading_is_a_change(template, heading, row):
    def build_page(free_names, booked_names):
        free_section = heading.format("Free") + "".join(map(row.format, free_names))
        return template.format(free_section + heading.format("Booked") + "".join(map(row.format, booked_names)))

    before = build_page(["Ito", "Roy"], ["Kim", "Lee"])
    added, removed = compare_pages(before, build_page(["Ito", "Roy", "Kim"], ["Lee"])).split("\n")
    assert re.fullmatch(r"\+ .*Kim.* \(under “Free”\)", added)
    assert re.fullmatch(r"- .*Kim.* \(under “Booked”\)", removed)
    assert compare_pages(before, build_page(["Roy", "Ito"], ["Lee", "Kim"])) == ""


def test_state_without_an_outline_causes_no_false_or_lost_change():
    state = {"lines": ["Visit40", "Take 12 tablet"], "grouping": "0123456789abcdef"}
    html = "<p>Visit<span style='float:right'>{}</span><p>Take <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> tablet"
    assert poll_page(state, html.format(40))[1] == ""
    assert poll_page(state, html.format(45))[1] == "+ Visit 45\n- Visit40"
