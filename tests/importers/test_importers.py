"""`harken import`. The real nanobot and Hermes create their homes, if HARKEN_PEERS names their installations."""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harken.common.home import Home
from harken.config import loader
from harken.importers import import_plan, readers

SERVERS = {"notes": {"command": "npx", "args": ["notes"], "env": {"API_KEY": "sk-very-secret-key", "LANG": "C"}}}
SERVERS["leaky"] = {"url": "https://far.example/mcp?token=abc"}
SKILL = "---\nname: tides\ndescription: Tide tables.\n---\nLook them up."


def write_files(root, files):
    """Write `files`, which maps relative paths to text or to JSON values, below `root`."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text if isinstance(text, str) else json.dumps(text))


def read_file_tree(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def import_twice(harken, assistant):
    """Import `assistant` twice, and assert that the second import adds nothing and that the source is unchanged.

    Return the routines' wake rules, the memories' texts and the first import's report.
    """
    root = harken.user_directory / f".{assistant}"
    original_files = read_file_tree(root)
    harken.run_cli("import", assistant, "--dry-run")
    assert "--yes" in harken.start().run_cli("import", assistant, exit_code=1).stderr
    assert not harken.run_cli_json("routines")

    first_report = harken.run_cli_json("import", assistant, "--yes")
    second_report = harken.run_cli_json("import", assistant, "--yes")

    assert first_report["memories_added"]
    assert not second_report["memories_added"]
    assert read_file_tree(root) == original_files
    assert "new" not in {item["state"] for item in second_report["items"]}
    routines = harken.run_cli_json("routines")
    assert {routine["state"] for routine in routines} == {"paused"}
    wake_rules = sorted(wake for routine in routines for wake in routine["wakes"])
    memory_texts = {memory["text"] for memory in harken.run_cli_json("memory", "list")}
    return wake_rules, memory_texts, first_report


def test_imported_notes_keep_their_parent_items(tmp_path):
    markdown = """# User

*This file is updated automatically.*

## Mia
- **Never give her:**
  - peanuts
- Age: (years)

## Style
- [x] Casual
- [ ] Formal

## Projects
"""
    write_files(tmp_path, {"workspace/USER.md": markdown.replace("\n", "\r\n")})
    memories = [text for text, _ in readers.read_nanobot(tmp_path).memories]
    assert memories == ["Mia > Never give her: peanuts", "Style: Casual"]


def test_openclaw_home_is_imported_without_secrets(harken, model):
    root = harken.user_directory / ".openclaw"
    jobs = [
        {"id": "a", "name": "News", "schedule": {"kind": "cron", "expr": "0 7 * * *"}, "payload": {"message": "Old."}},
        {"id": "b", "name": "Gone", "schedule": {"kind": "at", "at": "2020-01-01T00:00:00Z"}, "payload": {"text": "x"}},
    ]
    files = {
        "openclaw.json": f"// mine\n{{mcp: {{servers: {json.dumps(SERVERS)}}},}}",
        "workspace/SOUL.md": "\ufeffYou are dry and brief.\r\n",
        "workspace/USER.md": "# User\n- **Name:** Robin\n- **Pronouns:** _(optional)_\n- **Timezone:**\n",
        "workspace/memory/2026-01-02.md": "## Boat\n\nThe boat is moored\nat berth 12.\n",
        "workspace/HEARTBEAT.md": "# List\n- Check the tides\n- [x] Done long ago\n",
        "workspace/skills/tides/SKILL.md": SKILL,
        "cron/jobs.json": {"jobs": jobs},
    }
    write_files(root, files)
    (root / "state").mkdir()
    with closing(sqlite3.connect(root / "state/openclaw.sqlite")) as db, db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE cron_jobs (job_json)")
        db.execute("INSERT INTO cron_jobs VALUES (?)", [json.dumps(jobs[0] | {"schedule": {"everyMs": 7_200_000}})])
    wakes, memories, report = import_twice(harken, "openclaw")
    assert wakes == ["every 2h", "every 30m"]
    assert memories == {"Name: Robin", "Boat: The boat is moored at berth 12."}
    assert all(
        expected_text in " ".join(report["left"])
        for expected_text in ("Gone: its time has passed", "leaky", "--secrets")
    )
    assert loader.load_config(harken.home).mcp["notes"].env == {"API_KEY": "{secret.api_key}", "LANG": "C"}
    assert not any(b"very-secret" in content for content in read_file_tree(harken.home.root).values())
    stderr = harken.run_cli("import", "openclaw", "--yes", "--secrets", exit_code=1).stderr
    assert "mcp.notes.api_key" in stderr and "NoKeyringError" in stderr
    harken.ask("hi")
    assert "dry and brief" in model.requests[0].messages[0]["content"]
    assert "tides" in model.requests[0].prompt


def run_import(tmp_path, assistant):
    """Import the home `tmp_path/source`. Return the text of each routine by name, and the omissions."""
    home = Home(tmp_path / "home").create()
    plan = import_plan.plan_import(home, assistant, readers.read_assistant_home(assistant, tmp_path / "source"))
    for item in plan.items:
        item.apply()
    routines = {path.parent.name: path.read_text() for path in home.skills.glob("*/SKILL.md")}
    return routines, "\n".join(plan.omissions)


@pytest.mark.parametrize("main_scratch", ["# Checks\n- Water the fern\n- [x] Paid", None])
def test_openclaw_scratch_text_supersedes_the_checklist_file(tmp_path, main_scratch):
    write_files(tmp_path / "source", {"workspace/HEARTBEAT.md": "- Obsolete item", "state/.keep": ""})
    schedule = {"kind": "every", "everyMs": 2_700_000}
    jobs = [
        {"id": "h1", "agentId": "main", "schedule": schedule, "payload": {"kind": "heartbeat"}},
        {"id": "h2", "agentId": "work", "schedule": schedule, "payload": {"kind": "heartbeat"}},
        {"id": "j1", "name": "Prices", "schedule": schedule, "payload": {"message": "Compare."}},
    ]
    scratch_rows = [("h1", main_scratch), ("h2", "- Review the queue"), ("j1", "Last: 4.20")]
    with closing(sqlite3.connect(tmp_path / "source/state/openclaw.sqlite")) as db, db:
        db.execute("CREATE TABLE cron_jobs (job_json)")
        db.execute("CREATE TABLE cron_job_scratch (store_key, job_id, content, updated_at_ms)")
        db.executemany("INSERT INTO cron_jobs VALUES (?)", [[json.dumps(job)] for job in jobs])
        db.executemany("INSERT INTO cron_job_scratch VALUES ('default', ?, ?, 1)", scratch_rows)
    routines, omissions = run_import(tmp_path, "openclaw")
    assert "Review the queue" in routines["openclaw-checklist-work"]
    assert "45m" in routines["openclaw-checklist-work"]
    assert ("Water the fern" in routines.get("openclaw-checklist", "")) == bool(main_scratch)
    assert "Obsolete" not in str(routines)
    assert "Paid" not in str(routines)
    assert "HEARTBEAT.md" in omissions
    assert "scratch text of the job Prices" in omissions


@pytest.mark.parametrize(
    ("checklist", "has_job", "expected_count"),
    [("- Feed the cat", True, 1), ("- Feed the cat", False, 1), ("# Tasks\n<!-- Add some. -->", True, 0)],
)
def test_nanobot_checklist_is_imported_once(tmp_path, checklist, has_job, expected_count):
    job = {"id": "import-5c1d09aa", "schedule": {"everyMs": 1_800_000}, "payload": {"message": checklist}}
    jobs = [job] if has_job else []
    write_files(tmp_path / "source", {"workspace/HEARTBEAT.md": checklist, "workspace/cron/jobs.json": {"jobs": jobs}})
    routines, _ = run_import(tmp_path, "nanobot")
    assert ["Feed the cat" in text for text in routines.values()] == [True] * expected_count


def test_nanobot_sse_server_is_listed_and_oauth_server_is_imported(tmp_path):
    servers = {
        "legacy": {"url": "https://a.example/sse/"},
        "declared": {"url": "https://b.example/sse", "type": "streamableHttp"},
        "tracker": {"url": "https://c.example/mcp", "auth": "oauth"},
    }
    write_files(tmp_path / "source", {"config.json": {"tools": {"mcpServers": servers}}})
    _, omissions = run_import(tmp_path, "nanobot")
    assert set(loader.load_config(Home(tmp_path / "home")).mcp) == {"declared", "tracker"}
    assert re.search(r"legacy\b[^.]*\bSSE\b", omissions)
    assert "`harken mcp login tracker`" in omissions


@pytest.fixture
def run_peer(harken):
    """A function that runs `program` from a peer's virtualenv, without a network, in the test user's directory."""
    if not os.environ.get("HARKEN_PEERS"):
        pytest.skip("HARKEN_PEERS does not name the directory that `python -m bench.peers --install` fills")

    def run_program(venv, program, *arguments):
        command = [
            "unshare",
            "--map-root-user",
            "--net",
            Path(os.environ["HARKEN_PEERS"], venv, "bin", program),
            *arguments,
        ]
        subprocess.run(
            command,
            env={"HOME": harken.user_directory, "PATH": "/usr/bin:/bin"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )

    return run_program


def test_home_created_by_nanobot_is_imported(harken, run_peer):
    run_peer("nanobot", "nanobot", "onboard")
    script = """from pathlib import Path; from nanobot.cron.service import CronService, CronSchedule
s = CronService(Path.home() / '.nanobot/workspace/cron/jobs.json')
k = dict(session_key='c:d', origin_channel='c', origin_chat_id='d')
s.add_job('news', CronSchedule(kind='cron', expr='0 8 * * *', tz='Asia/Tokyo'), 'Sum up the news.', **k)
s.add_job('water', CronSchedule(kind='every', every_ms=7200000), 'Say drink.', **k)"""
    run_peer("nanobot", "python", "-c", script)
    user_file = harken.user_directory / ".nanobot/workspace/USER.md"
    user_file.write_text(user_file.read_text().replace("(your name)", "Robin").replace("[ ] Casual", "[x] Casual"))
    wakes, memories, _ = import_twice(harken, "nanobot")
    assert wakes == ["at 08:00 every day", "every 2h"]
    assert memories == {"Basic Information: Name: Robin", "Communication Style: Casual"}
    assert "Asia/Tokyo" in next(harken.home.skills.glob("news-*/SKILL.md")).read_text()


def test_home_created_by_hermes_is_imported(harken, run_peer):
    for when in ("0 9 * * *", "every 2h", "3d"):
        run_peer("hermes", "hermes", "cron", "create", when, "Check the disk")
    script = """from tools.memory_tool import MemoryStore
m = MemoryStore(); m.load_from_disk()
m.add('memory', 'The server is atlas.'); m.add('memory', 'Backups run\\nat 3.')"""
    run_peer("hermes", "python", "-c", script)
    wakes, memories, _ = import_twice(harken, "hermes")
    assert wakes[:2] == ["at 09:00 every day", "every 2h"]
    assert len(wakes) == 3
    assert memories == {"The server is atlas.", "Backups run at 3."}
