"""The irregular front matter of real skills."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken.common.schedule import Schedule
from harken.skills import parser, writer

PATH = Path("/skills/folder/SKILL.md")


@pytest.mark.parametrize(
    "text",
    [
        "---\nname: a\ndescription: Use it: now\n---\nBody.",
        "---\nname: a\ndescription: Use it: now\n\nBody.",
        "<!-- copied -->\n# Title\n\n---\nname: a\ndescription: 'Use it: now'\n---\nBody.",
        "------1f\nContent-Type: text/plain\n\n---\nname: a\ndescription: 'Use it: now'\n---\nBody.",
        "---\nname: a\ndescription: Use it:\n  now\nhint: [x] [y]\n---\nBody.",
        "---\nname: a\ndescription:\n  Use it: now\n---\nBody.",
        "---\nname: a\ndescription: Use it: now\n\n# a comment\nlicense: MIT\n---\nBody.",
        '---\nname: a\ndescription: "Use it: now"\nmodel: opus\nmetadata: {"x": {"y": 1}}\n---\nBody.',
    ],
)
def test_unambiguous_irregular_front_matter_loads(text):
    skill = parser.parse_skill(text, PATH)
    assert (skill.name, skill.description, skill.body, skill.terms.model) == ("a", "Use it: now", "Body.", None)


def test_horizontal_rule_in_body_does_not_close_front_matter():
    skill = parser.parse_skill("---\nname: a\ndescription: b\n\n# Title\n\nSome words.\n\n---\nMore.", PATH)
    assert skill.body == "# Title\n\nSome words.\n\n---\nMore."


def test_routine_with_invalid_yaml_is_rejected():
    text = "---\ndescription: b\nx: [a] [b]\nmetadata:\n  harken:\n    wake: {every: 1h}\n---\n"
    with pytest.raises(parser.SkillParseError, match=r"line 3: .*YAML"):
        parser.parse_skill(text, PATH)
    assert parser.parse_skill(text.replace("[a] [b]", "[a]"), PATH).wakes


@pytest.mark.parametrize(
    ("front_matter", "expected_names"),
    [
        ('metadata: {"clawdbot": {"requires": {"bins": ["sh", "absent-1"]}}}', ["absent-1"]),
        ('metadata: \'{"openclaw": {"requires": {"env": ["ABSENT_1"]}}}\'', ["ABSENT_1"]),
        ("metadata: {nanobot: {requires: {anyBins: [absent-1, sh]}}}", []),
        ("metadata: {moltbot: {requires: {anyBins: [a-1, b-1]}}}", ["a-1, b-1"]),
        ("metadata: {openclaw: {requires: {env: {ABSENT_1: {required: false}}}}}", []),
        ("metadata: {clawdis: {os: [windows]}}", ["win32"]),
        ("platforms: [macos, linux]", []),
        ("platforms: [claude-code]", []),
        (f"requires: []\nos: {sys.platform}", []),
    ],
)
def test_requirements_are_parsed_from_vendor_keys(front_matter, expected_names):
    reasons = parser.parse_skill(f"---\ndescription: x\n{front_matter}\n---\n", PATH).requires.list_unmet()
    for reason, name in zip(reasons, expected_names, strict=True):
        assert name in reason


def test_real_front_matters_load(datasets):
    rows = [json.loads(line) for line in (datasets / "skills/heads.jsonl").read_text().splitlines()]
    loaded = [parser.parse_skill(row["text"].removeprefix("\ufeff"), Path("/", row["path"])) for row in rows]
    assert loaded and all(skill.description for skill in loaded)


@given(
    st.lists(st.sampled_from([*"ab :#-\n'\"[{*é", "\n---\n", "name: ", "metadata: ", "wake: "]), max_size=30).map(
        "".join
    )
)
def test_task_text_cannot_alter_front_matter(task):
    task = f"Do {task}".strip()
    text = writer.build_skill_text("job", task, schedule=Schedule("UTC", cron="0 17 * * 5"))
    skill = parser.parse_skill(text, PATH)
    assert (skill.name, skill.body, [rule.cron for rule in skill.wakes]) == ("job", task, ["0 17 * * 5"])


def test_update_preserves_other_fields():
    text = (
        "---\n# mine\ndescription: d\nallowed-tools: notify\nMetadata:\n  Harken:\n    Wake:\n"
        "      - files: ~/x/*\n      - {every: 1h, late: skip}\n---\nOld."
    )
    assert writer.update_skill_text(text, body="New.") == text.replace("Old.", "New.\n")
    skill = parser.parse_skill(writer.update_skill_text(text, schedule=Schedule("UTC", every=86400)), PATH)
    assert [(rule.every, rule.late, rule.files) for rule in skill.wakes] == [
        (86400, "skip", None),
        (None, "once", "~/x/*"),
    ]
    assert (skill.body, skill.allowed_tools) == ("Old.", ("notify",))
