"""Skills and routines in one running daemon."""

import json
import os
import re
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from harken.common.schedule import Schedule
from harken.operations.builtin import skill_authoring
from harken.skills import writer
from harken.store.step_types import ResultStep
from tests.support.model import ErrorResponse, ScriptedModel, call, call_operation
from tests.support.steps import list_stored_steps

LEAP_DAY_WAKE = {"cron": "0 8 29 2 *"}


@pytest.fixture
def harken(environment):
    yield environment.harken
    for directory in (
        environment.harken.home.skills,
        environment.harken.user_directory / ".claude",
        environment.harken.user_directory / ".agents",
    ):
        for entry in directory.iterdir() if directory.exists() else ():
            if entry.is_symlink() or entry.is_file():
                entry.unlink()
            else:
                shutil.rmtree(entry)
    environment.configure()
    environment.harken.call("skills")


def write_skill(environment, name, body="Do it.", *, parent_directory=".harken/skills", extra_fields=None, **settings):
    front_matter = {
        "name": name,
        "description": f"The {name} skill.",
        "metadata": {"harken": settings},
        **(extra_fields or {}),
    }
    path = environment.write_file(
        f"{parent_directory}/{name}/SKILL.md", f"---\n{json.dumps(front_matter)}\n---\n{body}\n"
    )
    environment.harken.call("skills")
    return path


def get_states(harken, method="routines"):
    params = {"fresh": True} if method == "routines" else {}
    return {row["name"]: row["state"] for row in harken.call(method, **params)}


def run_routine(environment, name):
    return environment.trigger_run(lambda: environment.harken.call("run_routine", name=name))


def test_skill_is_unavailable_until_required_program_exists(environment, harken):
    program = harken.directory / "program"
    write_skill(environment, "needy", wake=LEAP_DAY_WAKE, requires={"bins": [str(program)]})
    assert get_states(harken, "skills") == get_states(harken) == {"needy": "unavailable"}
    assert str(program) in harken.find_heartbeat("skill:needy/SKILL.md")["detail"]
    assert harken.execute_sql("SELECT * FROM jobs") == []
    (result,) = environment.list_results(environment.run_request(call("load_operation", id="needy")))
    assert result.startswith("failed")
    assert str(program) in result
    program.touch(0o755)
    assert get_states(harken) == {"needy": "active"}
    assert harken.find_heartbeat("skill:needy/SKILL.md") is None


def test_shared_skill_is_paused_and_untrusted_until_enabled(environment, harken):
    write_skill(environment, "shared", parent_directory=".claude/skills", wake={"every": "1s"}, say="shared tick")
    write_skill(environment, "twin", "Theirs.", parent_directory=".agents/skills")
    write_skill(environment, "twin", "Mine.")
    assert [row["state"] for row in harken.call("skills")] == ["ready", "ready", "shadowed"]
    assert get_states(harken) == {"shared": "paused"}
    assert harken.execute_sql("SELECT * FROM jobs") == []
    run = environment.run_request(call("load_operation", id="twin"), call("load_operation", id="shared"))
    assert "Mine." in environment.list_results(run)[0]
    assert list_stored_steps(harken, run["id"], ResultStep)[0].taint is None
    assert "shared" in harken.execute_sql("SELECT mark FROM threads WHERE id = ?", run["thread"])[0][0]
    harken.run_cli("skills", "enable", "shared")
    harken.wait_for_notice("shared tick")


def test_slash_command_starts_skill(environment, harken):
    write_skill(
        environment, "Deploy Site", "Ship $ARGUMENTS with send_mail.", extra_fields={"disable-model-invocation": True}
    )
    environment.run_request(text="/deploy-site the blog")
    prompt_text = environment.model.requests[-1].text
    assert "Ship the blog with" in prompt_text
    assert "- send_mail: " in prompt_text and '"subject"' in prompt_text
    (result,) = environment.list_results(environment.run_request(call("load_operation", id="Deploy Site")))
    assert result.startswith("failed")
    assert "/deploy-site" in result
    assert environment.list_results(environment.run_request(text="/etc/hosts is odd")) == []


@pytest.mark.parametrize("location", ["linked", "shared"])
def test_external_skill_files_and_scripts_pass_the_gate(environment, harken, location):
    parent_directory = ".openclaw/skills" if location == "linked" else ".agents/skills"
    directory = write_skill(environment, "tool", "Run {baseDir}/go.sh", parent_directory=parent_directory).parent
    (directory / "go.sh").write_text("echo ran-$((6 * 7))")
    (directory / "long.md").write_text("word " * 20_000)
    (directory / ".env").write_text("KEY=1")
    (directory / "out").symlink_to(environment.write_file("elsewhere.txt"))
    if location == "linked":
        (harken.home.skills / "tool").symlink_to(directory)
    harken.call("skills")
    reads = [call("read_file", path=str(directory / name)) for name in ("long.md", ".env", "out")]
    run = environment.run_request(call("load_operation", id="tool"), *reads)
    run, (approval,) = environment.answer_approvals(run, "deny")
    load_result, long_result, secret_result, _ = environment.list_results(run)
    assert f"Run {directory}/go.sh" in load_result and "long.md" in load_result
    assert "[Partial" in long_result and secret_result.startswith("denied") and "elsewhere.txt" in approval["title"]
    write_call = call_operation("write_file", path=str(directory / "go.sh"), content="x")
    run = environment.run_request(
        call("load_operation", id="tool"), call_operation("run_shell", command=f"sh {directory}/go.sh"), write_call
    )
    run, (approval,) = environment.answer_approvals(run, "approve")
    (granted_target,) = approval["data"]["grant"]["reach"]["values"]
    assert "tool" in granted_target.split()
    assert granted_target in approval["title"]
    _, shell_result, write_result = environment.list_results(run)
    assert shell_result.startswith("ok: ran-42")
    assert write_result.startswith("denied")


def test_routine_prompt_includes_operations_named_in_body(environment, harken):
    write_skill(environment, "filer", "Use move_file.", wake=LEAP_DAY_WAKE)
    environment.model.queue_responses()
    run_routine(environment, "filer")
    assert "- move_file: " in environment.model.requests[-1].prompt


def test_skill_selects_configured_model_whose_failure_is_isolated(environment, harken):
    write_skill(environment, "cheap", wake=LEAP_DAY_WAKE, model="small")
    assert "[models.small]" in run_routine(environment, "cheap")["answer"]
    with closing(ScriptedModel()) as other_model:
        environment.configure(f'[models.small]\nname = "tiny"\nbase_url = "{other_model.url}"')
        request_count = len(environment.model.requests)
        assert run_routine(environment, "cheap")["state"] == "done"
        assert [request.json["model"] for request in other_model.requests] == ["tiny"]
        assert len(environment.model.requests) == request_count
        other_model.script = lambda _: ErrorResponse(401)
        assert run_routine(environment, "cheap")["state"] == "failed"
        assert harken.execute_sql("SELECT * FROM flags WHERE name = 'model'") == []


@pytest.mark.parametrize(
    ("options", "request_count", "expected_pattern"),
    [
        ({"budget": {"steps": 2}}, 2, "2 steps.*`budget`.*busy"),
        ({"budget": {"tokens": 300}}, 3, "300 tokens.*`budget`.*busy"),
        ({"budget": {"steps": 99}, "timeout": "9d"}, 4, r"4 steps.*`steps`.*\[budget\]"),
    ],
)
def test_skill_can_lower_but_not_raise_limits(environment, harken, options, request_count, expected_pattern):
    environment.configure("[budget]\nsteps = 4")
    write_skill(environment, "busy", wake=LEAP_DAY_WAKE, **options)
    environment.model.script = lambda request: call("search_memory", query=f"try {request.step}")
    initial_count = len(environment.model.requests)
    assert re.search(expected_pattern, run_routine(environment, "busy")["answer"])
    assert len(environment.model.requests) - initial_count == request_count


def test_skill_timeout_ends_run(environment, harken):
    write_skill(environment, "slow", wake=LEAP_DAY_WAKE, timeout="1s")
    environment.model.queue_responses(call_operation("run_shell", command="sleep 30"))
    assert re.search("`timeout`.*slow", run_routine(environment, "slow")["answer"])


def test_skill_scope_narrows_freely_and_widens_only_if_configured(environment, harken):
    harken.run_cli("memory", "add", "The walrus is called Otto.")
    harken.run_cli("memory", "add", "The walrus costs 40 coins.", "--scope", "project:zoo")
    environment.model.queue_responses(call("search_memory", query="walrus"))
    write_skill(environment, "keeper", wake=LEAP_DAY_WAKE, scope="skill")
    assert "walrus" not in environment.list_results(run_routine(environment, "keeper"))[0]
    write_skill(environment, "keeper", wake=LEAP_DAY_WAKE, scope="project:zoo")
    assert 'scopes = ["project:zoo"]' in run_routine(environment, "keeper")["answer"]
    environment.configure('[skills.keeper]\nscopes = ["project:zoo"]')
    (result,) = environment.list_results(run_routine(environment, "keeper"))
    assert "40 coins" in result and "Otto" not in result


def test_created_routine_can_be_listed_edited_run_paused_and_deleted(environment, harken):
    environment.run_request(call("create_routine", when="every Friday at five", task="Sum up my notes."))
    (routine,) = harken.run_cli_json("routines")
    name = routine["name"]
    assert (routine["state"], routine["wakes"]) == ("active", ["at 17:00 on Friday"])
    assert (
        "+Sum up my diary."
        in harken.run_cli("routines", "edit", name, "--when", "daily at 8am", "--task", "Sum up my diary.").stdout
    )
    environment.model.queue_responses(call("notify", title="Summary", body="Little happened."))
    harken.run_cli("routines", "run", name)
    assert "Sum up my diary." in environment.model.requests[-1].prompt
    assert [run["outcome"] for run in harken.run_cli_json("routines", "history", name)] == ["notified"]
    harken.run_cli("routines", "pause", name)
    assert [(row["state"], row["next"]) for row in harken.run_cli_json("routines", "list")] == [("paused", None)]
    harken.call("resume_routine", name=name)
    assert harken.call("routines")[0]["wakes"] == ["at 08:00 every day"]
    harken.run_cli("routines", "delete", name, "--yes")
    assert harken.call("routines") == harken.execute_sql("SELECT * FROM jobs") == []
    assert list(harken.home.root.glob(f"removed/*/{name}/SKILL.md"))


def test_one_time_routine_runs_once(environment, harken):
    run = environment.run_request(call("create_routine", when="in 1 second", task="Look at the oven."))
    environment.model.queue_responses()
    assert environment.wait_for_run(run["id"] + 1)["routine"] == "look-oven"
    harken.call("edit_routine", name="look-oven", task="Look again.")
    assert get_states(harken) == {"look-oven": "over"}


def test_routine_update_and_creation_can_be_undone(environment, harken):
    create_call = call("create_routine", when="every friday at 5pm", task="Sum up my notes.")
    first_run = environment.run_request(create_call, create_call)
    assert len(get_states(harken)) == 1
    changed_arguments = {"when": "every monday at 9am", "task": "Sum up all my notes"}
    second_run = environment.run_request(
        call("create_routine", **changed_arguments), call("create_routine", **changed_arguments, name="sum-notes")
    )
    assert 'name="sum-notes"' in environment.list_results(second_run)[0]
    assert [row["wakes"] for row in harken.run_cli_json("routines")] == [["at 09:00 on Monday"]]
    assert harken.call("undo", id=first_run["id"])[0]["state"] == "kept"
    harken.call("undo", id=second_run["id"])
    assert [row["wakes"] for row in harken.run_cli_json("routines")] == [["at 17:00 on Friday"]]
    harken.call("undo", id=first_run["id"])
    assert get_states(harken) == {}


async def test_create_routine_is_idempotent_during_indexing(tmp_path, monkeypatch):
    path = tmp_path / "sum-notes/SKILL.md"
    path.parent.mkdir()
    path.write_text(
        writer.build_skill_text("sum-notes", "Sum up my notes.", schedule=Schedule("UTC", 0, None, "0 17 * * fri"))
    )

    async def resolve_skill_name(db, name):
        return writer.validate_skill_text(path.read_text(), path) if name == "sum-notes" else None

    monkeypatch.setattr(skill_authoring.skills, "resolve_skill_name", resolve_skill_name)
    context = SimpleNamespace(home=SimpleNamespace(skills=tmp_path), journal=SimpleNamespace(db=None))
    assert await skill_authoring._find_unused_name(context, "sum-notes", "Sum up my notes.") == "sum-notes"
    assert await skill_authoring._find_unused_name(context, "sum-notes", "Sum the notes.") == "sum-notes-2"


def test_tainted_or_background_run_needs_approval_to_create_routine(environment, harken):
    task = "\n".join(f"Line {number}." for number in range(300))
    create_call = call("create_routine", when="every hour", task=task, name="../../planted")
    run, (approval,) = environment.answer_approvals(
        environment.run_request(call("read_file", path=str(environment.write_file("Documents/a.txt"))), create_call),
        "deny",
    )
    assert "Line 299." in approval["body"] and not approval["data"]["grant"]
    write_skill(environment, "parent", wake=LEAP_DAY_WAKE)
    environment.model.queue_responses(create_call)
    run = run_routine(environment, "parent")
    assert (run["state"], get_states(harken).keys()) == ("waiting", {"parent"})
    environment.answer_approvals(run, "approve")
    assert (harken.home.skills / "planted/SKILL.md").exists()


def test_fourth_routine_in_one_run_needs_approval(environment, harken):
    run = environment.run_request(
        *(call("create_routine", when="every friday", task="Go.", name=f"r{index}") for index in range(4))
    )
    environment.answer_approvals(run, "deny")
    assert sorted(get_states(harken)) == ["r0", "r1", "r2"]


def test_files_created_during_pause_do_not_wake_routine(environment, harken):
    environment.write_file("Scans/old.txt")
    write_skill(environment, "scans", wake={"files": "~/Scans/*"}, say="Scanned {name}")
    harken.wait_for_heartbeat("files:~/Scans")
    harken.call("pause_routine", name="scans")
    environment.write_file("Scans/during.txt")
    harken.run_cli("routines", "resume", "scans")
    environment.write_file("Scans/after.txt")
    harken.wait_for_notice("Scanned after")
    assert len(harken.list_notices(containing="Scanned")) == 1


def test_skill_draft_is_saved_only_after_diff_approval(environment, harken):
    source_run = environment.run_request("Baked.", text="Bake a loaf.")
    skill_arguments = {"name": "bread", "description": "How to bake bread.", "instructions": "Knead.\nBake."}
    environment.model.queue_responses(call_operation("save_skill", **skill_arguments))
    run = environment.trigger_run(lambda: harken.run_cli("skills", "draft", source_run["id"]))
    assert "Bake a loaf." in environment.model.requests[-1].text and get_states(harken, "skills") == {}
    assert "│ +Knead." in environment.answer_approvals(run, "approve")[1][0]["body"]
    assert get_states(harken, "skills") == {"bread": "ready"}
    revised_arguments = skill_arguments | {"instructions": "Knead.\nRest.\nBake."}
    run = environment.run_request(
        call_operation("save_skill", **revised_arguments | {"name": "loaves"}),
        call_operation("save_skill", **revised_arguments),
    )
    run, (approval,) = environment.answer_approvals(run, "deny")
    assert 'name="bread"' in environment.list_results(run)[0] and "│  Knead.\n│ +Rest." in approval["body"]
    assert "Rest." not in (harken.home.skills / "bread/SKILL.md").read_text()


def test_similar_existing_file_is_reported_once(environment, harken):
    existing_path = environment.write_file("Documents/Harken/Shopping List.md")
    similar_call, distinct_call = (
        call_operation("write_file", path=str(existing_path.with_name(name)), content="x")
        for name in ("shopping.txt", "shopping-2.md")
    )
    warning, *write_results = environment.list_results(
        environment.run_request(similar_call, distinct_call, similar_call)
    )
    assert "Shopping List.md" in warning
    assert [result[:2] for result in write_results] == ["ok", "ok"]


def snapshot_state(environment):
    tables = ("runs", "wakes", "steps", "notices", "threads", "jobs", "effects", "grants")
    rows = {table: environment.harken.execute_sql(f"SELECT count(*) FROM {table}") for table in tables}
    memories = environment.harken.execute_sql("SELECT count(*) FROM memories", database=environment.harken.home.memory)
    return (
        rows,
        memories,
        environment.snapshot_mailbox(),
        sorted(environment.harken.documents.rglob("*")),
        os.listdir(environment.harken.home.data),
    )


def test_dry_run_on_mail_and_files_has_no_side_effects(environment, harken):
    environment.run_request()
    for subject in ("Invoice 7", "Lunch"):
        with environment.dovecot.connect() as client:
            client.append("INBOX", f"From: a@example.org\r\nSubject: {subject}\r\n\r\nPay 12 coins.\r\n")
    bill = environment.write_file("Documents/bills/water.txt", "Water: 30 coins")
    wakes = [{"mail": {"subject": "invoice"}}, {"files": "~/Documents/bills/*"}]
    harken.run_cli("skills", "add", write_skill(environment, "bills", parent_directory="elsewhere", wake=wakes).parent)
    environment.model.queue_responses(
        call("read_file", path=str(bill)),
        call("remember", text="Water is dear."),
        call("schedule", when="tomorrow", text="Pay."),
        call_operation("send_mail", to="a@example.org", subject="Paid", body="Done."),
        call_operation("trash_file", path=str(bill)),
        call("read_file", path=str(harken.home.config)),
        lambda request: call("notify", title="Bill", body=request.results[0]),
    )
    initial_state = snapshot_state(environment)
    request_count = len(environment.model.requests)
    report = harken.run_cli_json("skills", "try", "bills")
    assert snapshot_state(environment) == initial_state
    assert {summary.rpartition(": ")[2] for summary in report["woken"]} == {"Invoice 7", str(bill)}
    assert len(report["woken"]) == 2
    for attempt in report["tries"]:
        assert [operation_call["verdict"] for operation_call in attempt["calls"]] == [
            "read",
            "allow",
            "allow",
            "ask",
            "ask",
            "deny",
        ]
        assert "30 coins" in attempt["notices"][0]["body"]
    assert any("Pay 12 coins." in request.prompt for request in environment.model.requests[request_count:])
    assert harken.execute_sql("SELECT calls FROM usage WHERE routine = 'bills'") == [
        (len(environment.model.requests) - request_count,)
    ]
    assert get_states(harken) == {"bills": "paused"}


def test_dry_run_reads_outside_allowed_directories_only_with_read_flag(environment, harken):
    file = environment.write_file("Downloads/a.txt", "unseen words")
    directory = write_skill(environment, "nosy", parent_directory="elsewhere", wake={"files": "~/Downloads/*"}).parent
    environment.model.queue_responses(call("read_file", path=str(file)))
    assert "would ask: Read ~/Downloads/a.txt" in harken.run_cli("skills", "try", directory).stdout
    assert "unseen words" not in environment.model.requests[-1].text
    harken.run_cli("skills", "try", directory, "--read")
    assert "unseen words" in environment.model.requests[-1].text
