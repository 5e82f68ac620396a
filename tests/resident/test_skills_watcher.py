import json
import shutil

from tests.support.model import call

SKILL_TEMPLATE = "---\ndescription: x\nmetadata:\n  harken:\n    wake:\n      - every: 1s\n    say: {}\n---\n"


def test_added_edited_and_removed_skill_applies_without_a_restart(harken):
    harken.start()
    skill_directory = harken.home.skills / "ticker"
    skill_directory.mkdir()
    (skill_directory / "SKILL.md").write_text(SKILL_TEMPLATE.format("first"))
    harken.wait_for_notice("first")
    (skill_directory / "SKILL.md").write_text(SKILL_TEMPLATE.format("second"))
    harken.wait_for_notice("second")
    shutil.rmtree(skill_directory)
    harken.wait_until(lambda: not harken.call("routines"))
    harken.wait_until(lambda: harken.find_heartbeat("routine:ticker") is None)
    assert harken.execute_sql("SELECT * FROM jobs") == []


def test_invalid_skill_is_reported_once_and_others_still_load(harken):
    (harken.home.skills / "bad.md").write_text(SKILL_TEMPLATE.format("x").replace("1s", "often"))
    (harken.home.skills / "binary.md").write_bytes(b"\xff\xfe")
    (harken.home.skills / "good.md").write_text("Does good.")
    harken.start().restart()
    listed_skills = {skill["name"]: skill for skill in harken.run_cli_json("skills", "list")}
    assert {name: skill["state"] for name, skill in listed_skills.items()} == {
        "bad": "broken",
        "binary": "broken",
        "good": "ready",
    }
    assert listed_skills["bad"]["problems"][0].startswith("line 6: harken.wake.every")
    assert len(harken.list_notices("health", "bad.md, line 6")) == 1
    (harken.home.skills / "bad.md").write_text("Mended.")
    (harken.home.skills / "binary.md").unlink()
    harken.wait_until(lambda: harken.call("status")["state"] == "ok")
    assert not [notice for notice in harken.list_notices() if notice["open"]]


def test_invalid_edit_keeps_last_valid_routine_running(harken):
    path = harken.start().write_skill("seen", wake={"files": "~/Documents/*"}, say="Saw {name}")
    path.write_text("---\nname: [seen\n---\n")
    assert "last good version keeps running" in harken.wait_for_notice(kind="health")["body"]
    (harken.documents / "a.txt").write_text("x")
    harken.wait_for_notice("Saw a.txt")


def test_duplicate_skill_name_is_shadowed(harken):
    for file in ("a.md", "b.md"):
        (harken.home.skills / file).write_text("---\nname: twin\ndescription: x\n---\n")
    assert [skill["state"] for skill in harken.start().run_cli_json("skills", "list")] == ["ready", "shadowed"]


def test_prompt_has_skill_description_and_body_loads_on_demand(harken, model):
    for number in range(300):
        harken.write_skill(f"filler-{number}", description=f"Filler number {number}.")
    harken.write_skill("sourdough", "Feed the starter twice.", description="How to bake bread.")
    model.queue_responses(call("load_operation", id="sourdough"))
    harken.start().ask("help me with baking")
    first_request, second_request = model.requests
    assert "sourdough: How to bake bread." in first_request.prompt
    assert "starter" not in first_request.raw
    assert "Feed the starter twice." in second_request.results[0]
    harken.ask("hi")
    assert len(model.requests[2].raw) <= 8000
    assert harken.run_cli("skills", "search", "-", stdin="bread\nzzz\n").stdout.splitlines()[1] == "[]"


def test_edits_of_symlink_targets_are_detected(harken):
    for name, link in (("skill.md", harken.home.skills / "ticker.md"), ("config.toml", harken.home.config)):
        (harken.directory / name).write_text(SKILL_TEMPLATE.format("first") if name == "skill.md" else "")
        link.unlink(missing_ok=True)
        link.symlink_to(harken.directory / name)
    harken.start().wait_for_notice("first")
    (harken.directory / "skill.md").write_text(SKILL_TEMPLATE.format("second"))
    (harken.directory / "config.toml").write_text('timezone = "Asia/Tokyo"')
    harken.wait_for_notice("second", timeout=15)
    harken.wait_until(lambda: harken.call("timezone") == "Asia/Tokyo", 15)


def test_briefly_removed_routine_misses_no_file(harken):
    path = harken.start().write_skill("seen", wake={"files": "~/Documents/*"}, say="Saw {name}")
    harken.wait_for_heartbeat("files:")
    path.rename(harken.directory / "aside")
    harken.wait_until(lambda: not harken.call("routines"))
    (harken.documents / "a").write_text("x")
    (harken.directory / "aside").rename(path)
    harken.wait_for_notice("Saw a")


def test_restart_reads_only_changed_skill_files(harken):
    paths = [harken.write_skill(f"skill-{number}") for number in range(450)]
    harken.start().stop()
    harken.execute_sql("UPDATE skills SET skill = json_set(skill, '$.description', 'Not read again.')")
    harken.write_skill("skill-7", description="Edited.")
    paths[300].unlink()
    listed_skills = harken.start().call("skills")
    assert len(listed_skills) == 449
    assert [skill["name"] for skill in listed_skills if skill["description"] != "Not read again."] == ["skill-7"]


def test_every_real_skill_is_listed(harken, datasets):
    rows = [json.loads(line) for line in (datasets / "skills/heads.jsonl").read_text().splitlines()]
    for row in rows:
        (harken.home.skills / row["path"]).parent.mkdir(parents=True, exist_ok=True)
        (harken.home.skills / row["path"]).write_bytes(row["text"].encode())
    listed_skills = harken.start().run_cli_json("skills", "list")
    assert len(listed_skills) == len(rows)
    assert sum(skill["state"] == "broken" for skill in listed_skills) <= len(rows) / 100
