from pathlib import Path

import pytest

from harken.skills import discovery, parser

INVOICES = """---
name: invoices
description: File new invoices and warn before one is due.
allowed-tools: read_file notify schedule
metadata:
  harken:
    wake:
      - files: ~/Downloads/*.pdf
      - cron: "0 8 * * 1-5"
      - mail:
          subject: "*invoice*"
---
Read the invoice.
"""
PATH = Path("/skills/invoices/SKILL.md")


def test_routine_is_parsed_and_round_trips_through_json():
    skill = parser.parse_skill(INVOICES, PATH)
    assert (skill.name, skill.body) == ("invoices", "Read the invoice.")
    assert skill.allowed_tools == ("read_file", "notify", "schedule")
    assert [str(rule) for rule in skill.wakes] == [
        "file ~/Downloads/*.pdf",
        "at 08:00 on Monday through Friday",
        "mail subject *invoice*",
    ]
    assert type(skill).model_validate_json(skill.model_dump_json()) == skill


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("0042", ("0042",)),
        ("[12:30, 1.10, no, 2031-03-04]", ("12:30", "1.10", "no", "2031-03-04")),
        ("“*invoice*”", ("*invoice*",)),
        ('"Order #12"', ("Order #12",)),
        ("Order # only the shop's", ("Order",)),
    ],
)
def test_filter_values_stay_text(value, expected):
    skill = parser.parse_skill(INVOICES.replace('"*invoice*"', value), PATH)
    assert skill.wakes[2].mail.subject == expected


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        ("Order #12", "line 11: .*#.*`subject`"),
        ("invoice\n          subject: receipt", "line 12: .*`subject`"),
        ("invoice\n    wake: {every: 1h}", "line 12: .*`wake`"),
        ("invoice\n    after:\n      - notify:\n          title: Room #4", "line 14: .*#.*`title`"),
        ("invoice\nmetadata: {author: me}", "line 12: .*`metadata`"),
    ],
)
def test_yaml_that_would_drop_a_setting_is_rejected(replacement, message):
    with pytest.raises(parser.SkillParseError, match=message):
        parser.parse_skill(INVOICES.replace('"*invoice*"', replacement), PATH)


def test_call_arguments_keep_clock_times_and_leading_zeros():
    call = "x\n    after:\n      - notify: {title: 12:30, body: 0042, count: 7}"
    skill = parser.parse_skill(INVOICES.replace('"*invoice*"', call), PATH)
    assert '{"title":"12:30","body":"0042","count":7}' in skill.model_dump_json()


def parse_at_wake(value):
    return parser.parse_skill(INVOICES.replace('cron: "0 8 * * 1-5"', f"at: {value}"), PATH).wakes[1].at


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2031-03-04 21:30", "2031-03-04T21:30:00"),
        ("2031-03-04T21:30:00+02:00", "2031-03-04T21:30:00+02:00"),
        ("2031-03-04", "2031-03-04T00:00:00"),
        ("4 March 2031 9.30pm", "2031-03-04T21:30:00"),
        ("4.3.2031 21:30", "2031-03-04T21:30:00"),
        ("March 4, 2031 at 3pm ET", "2031-03-04T20:00:00+00:00"),
    ],
)
def test_at_wake_accepts_common_date_spellings(value, expected):
    assert parse_at_wake(value).isoformat() == expected


@pytest.mark.parametrize("value", ["9:30", "1700", "tomorrow at 9", "4 March", "04/03/2031", "Monday 4 March 2031"])
def test_at_wake_rejects_an_incomplete_or_ambiguous_time(value):
    with pytest.raises(parser.SkillParseError, match=r"line 9: harken\.wake\.at"):
        parse_at_wake(value)


@pytest.mark.parametrize(
    "file_text",
    [
        "\ufeff" + INVOICES.replace("\n", "\r\n"),
        "\n\n" + INVOICES,
        "---\n" + INVOICES,
        INVOICES.replace("  ", "\xa0\xa0").replace(": ", ":\xa0"),
        INVOICES.removeprefix("---\n"),
        INVOICES.replace('"', ""),
        INVOICES.replace("name:", "Name:").replace("wake:", "Wake:").replace("cron:", "Cron:"),
        INVOICES.replace("description: File new", "description: >\n  File\n  new"),
        INVOICES.replace("read_file notify schedule", "[read_file, notify, schedule]"),
        INVOICES.replace("name: invoices\n", ""),
    ],
)
def test_formatting_variants_parse_to_same_skill(tmp_path, file_text):
    path = tmp_path / "invoices/SKILL.md"
    path.parent.mkdir()
    path.write_bytes(file_text.encode())
    assert parser.read_skill(path).model_copy(update={"saved": 0}) == parser.parse_skill(INVOICES, path)


def test_description_allows_colon_and_defaults_to_first_paragraph():
    assert parser.parse_skill("---\ndescription: Use when: asked\n---\nx", PATH).description == "Use when: asked"
    assert parser.parse_skill("# Title\n\nDoes a thing.\n\nMore.", PATH).description == "Does a thing."


@pytest.mark.parametrize(
    ("replacement_text", "original_text", "message"),
    [
        ("0 8 * *", "0 8 * * 1-5", r"line 9: harken\.wake\.cron .*'0 8 \* \*'"),
        ("- late: never\n        cron:", "- cron:", r"line 9: harken\.wake\.late .*'never'"),
        ("- late: Skip\n        files:", "- files:", "line 8: .*`late`.*cron"),
        ("subjcet", "subject", r"line 11: harken\.wake\.mail\.subjcet "),
        ("Downloads/*", "~/Downloads/*", r"line 8: harken\.wake\.files .*~"),
        ("    say: '{size}'\n    wake:", "    wake:", "line 7: `say`.*{size}"),
        ("name: [invoices", "name: invoices", "line 3: .*YAML"),
        ("\nRead", "\n---\nRead", "line 1: .*---"),
        ("metadata:\n", "metadata:\n  harken:\n", "`metadata:`.*`harken:`"),
        ("harkn:", "harken:", "`metadata:`.*`harken:`"),
        ("name: " + "[" * 5000, "name: invoices", "line 1: .*nested"),
        ("a: &a [x]\nname: *a", "name: invoices", r"line 3: .*YAML.* \*"),
    ],
)
def test_parse_error_names_line_and_cause(replacement_text, original_text, message):
    with pytest.raises(parser.SkillParseError, match=message):
        parser.parse_skill(INVOICES.replace(original_text, replacement_text), PATH)


def test_scan_finds_only_skill_files(tmp_path):
    expected = ["a/SKILL.md", "b.md", "pack/c/skill.md"]
    for name in [*expected, "README.md", "a/notes.md", "a/.venv/x/SKILL.md", "a/node_modules/SKILL.md"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert sorted(dict(discovery.scan_directories(tmp_path))) == [str(tmp_path / name) for name in expected]
