"""Read the home of OpenClaw, Hermes or nanobot into an `ImportSource`."""

import json
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from harken.common.errors import HarkenError, describe_error
from harken.common.validation import normalize_key
from harken.skills import discovery
from harken.skills.yaml_loader import NoAliasLoader
from harken_memory.records import Refused

MAX_FILE_BYTES = 20 << 20

RawTable = dict[str, Any]


@dataclass(frozen=True)
class Checklist:
    """A list of items that the assistant checks every `interval`, such as "30m"."""

    text: str
    interval: str
    agent_id: str = ""  # Empty for the assistant's main agent.


@dataclass
class ImportSource:
    """The data that was read from another assistant's home."""

    persona: str = ""
    memories: list[tuple[str, str]] = field(default_factory=list)  # Pairs of text and file name.
    skills: list[Path] = field(default_factory=list)
    jobs: list[RawTable] = field(default_factory=list)
    checklists: list[Checklist] = field(default_factory=list)
    servers: dict[str, RawTable] = field(default_factory=dict)
    timezone: str | None = None
    omissions: list[str] = field(default_factory=list)  # What cannot be imported, with the reason.

    @contextmanager
    def record_read_errors(self, path: Path) -> Iterator[None]:
        """Suppress a read or parse error in the block, and add it to `omissions` under `path`."""
        try:
            yield
        except (
            OSError,
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            RecursionError,
            yaml.YAMLError,
            sqlite3.Error,
        ) as error:
            reason = describe_error(error) if isinstance(error, OSError) else "it is not in the expected format."
            self.omissions.append(f"{path}: {reason}")

    def read_text(self, path: Path) -> str:
        """Return the text of `path`, or "" if it is no file. An unreadable or oversized one is added to `omissions`."""
        with self.record_read_errors(path):
            if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
                raise OSError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
            return path.read_text("utf-8-sig") if path.is_file() else ""
        return ""

    def read_table(self, path: Path, parse: Callable[[str], Any]) -> RawTable:
        """Return the mapping that `parse` reads from `path`, or {}. A failure is added to `omissions`."""
        with self.record_read_errors(path):
            return dict(parse(self.read_text(path) or "{}") or {})
        return {}


def get_nested_value(table: object, *keys: str) -> Any:
    """Return the value at the path `keys` in nested dicts, or None. `everyMs` and `every_ms` are the same key."""
    value = table
    for key in keys:
        if not isinstance(value, dict):
            return None
        expected_key = normalize_key(key).replace("_", "")
        matches = (item for name, item in value.items() if normalize_key(name).replace("_", "") == expected_key)
        value = next(matches, None)
    return value


# Matches a template's placeholders and its description of itself.
_TEMPLATE_TEXT = re.compile(
    r"(?i)^(([^:]{1,40}:\W*)?[_*]?(\(.*\))?[_*]?|[-_*]+"
    r"|[_*].*[_*]|this file .*|information about the user to .*)$"
)


def _read_markdown_memories(source: ImportSource, path: Path) -> None:
    """Add each note of the Markdown file `path` to `source.memories`, prefixed with its headings and parent items.

    The file's title, empty sections, unchecked boxes and a template's placeholders are left out.
    """
    from harken_memory.markdown_notes import read_notes

    markdown = source.read_text(path)
    lines = markdown.split("\n")
    titles = {line.strip("# ") for line in lines if line.startswith("# ")}
    try:
        notes = list(read_notes(markdown))
    except Refused as error:
        source.omissions.append(f"{path}: {error}")
        return
    for note in notes:
        text = _normalize_note(note.text)
        is_heading = lines[note.line_number - 1].startswith("#")
        if is_heading or note.is_checked is False or _TEMPLATE_TEXT.match(text):
            continue
        context = tuple(_normalize_note(label) for label in note.context if label not in titles)
        fact = replace(note, text=text, context=context, is_checked=None)
        source.memories.append((fact.format_text(), path.name))


def _normalize_note(markdown: str) -> str:
    """Return `markdown` on one line, without comments and bold markers."""
    return " ".join(re.sub(r"(?s)<!--.*?-->|\*\*", "", markdown).split())


def _read_workspace(source: ImportSource, workspace: Path, *memory_globs: str) -> None:
    """Add the persona, skills and memories of `workspace` to `source`. `memory_globs` are read after USER.md."""
    source.persona = source.read_text(workspace / "SOUL.md").strip()
    for pattern in ("USER.md", *memory_globs):
        for path in sorted(workspace.glob(pattern)):
            _read_markdown_memories(source, path)
    source.skills += [
        Path(path) for path, _ in discovery.scan_directories(workspace / "skills", include_standalone=False)
    ]
    source.omissions += [
        f"{name}: its instructions are about that assistant's own tools."
        for name in ("AGENTS.md", "TOOLS.md")
        if (workspace / name).exists()
    ]


def _extract_open_items(markdown: str) -> str:
    """Return the checklist `markdown` without its comments, headings, and empty or completed items."""
    body = re.sub(r"(?s)<!--.*?-->|\A---\n.*?\n---\n|\n## Completed.*", "", markdown)
    return re.sub(r"(?m)^(#|```).*|^\s*[-*] \[[xX]\].*|^\s*[-*]( \[ \])?\s*$", "", body).strip()


def _locate_workspace(root: Path, configured_path: object) -> Path:
    """Return the workspace directory of the home `root`: `configured_path` if it exists, or else `root`/workspace.

    A home that was copied from elsewhere still configures its old workspace, so there the copy has priority.
    """
    default_workspace = root / "workspace"
    configured_workspace = Path(str(configured_path or default_workspace)).expanduser()
    is_copy = root.parent != Path.home() and default_workspace.is_dir()
    return default_workspace if is_copy or not configured_workspace.is_dir() else configured_workspace


def _read_job_scratch(db: sqlite3.Connection) -> dict[str, str]:
    """Return OpenClaw's scratch text by job id. It is empty if it was unset. Older versions have no such table."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'cron_job_scratch'").fetchone():
        return {}
    return dict(db.execute("SELECT job_id, coalesce(content, '') FROM cron_job_scratch ORDER BY updated_at_ms"))


def _add_openclaw_checklists(
    source: ImportSource, file_checklist: Checklist, scratch_jobs: list[tuple[RawTable, str]]
) -> None:
    """Add one checklist for each agent. `scratch_jobs` holds each heartbeat job that has scratch text, with that text.

    The main agent's scratch text supersedes `file_checklist`, which is from HEARTBEAT.md.
    """
    checklists = {"": file_checklist}
    for job, scratch_text in scratch_jobs:
        agent_id = "" if get_nested_value(job, "agentId") in (None, "main") else str(get_nested_value(job, "agentId"))
        interval_ms = get_nested_value(job, "schedule", "everyMs")
        interval = f"{interval_ms // 1000}s" if interval_ms else file_checklist.interval
        checklists[agent_id] = Checklist(_extract_open_items(scratch_text), interval, agent_id)
    if file_checklist.text not in ("", checklists[""].text):
        source.omissions.append("HEARTBEAT.md: OpenClaw has replaced it with the scratch text of its heartbeat job.")
    source.checklists = [checklist for checklist in checklists.values() if checklist.text]


def read_openclaw(root: Path) -> ImportSource:
    """Return the data of the OpenClaw home `root`. Jobs in its database override those in cron/jobs.json."""
    import json5

    source = ImportSource()
    config = source.read_table(root / "openclaw.json", json5.loads)
    defaults = get_nested_value(config, "agents", "defaults")
    workspace = _locate_workspace(root, get_nested_value(defaults, "workspace"))
    _read_workspace(source, workspace, "MEMORY.md", "memory/*.md")
    source.skills += [Path(path) for path, _ in discovery.scan_directories(root / "skills", include_standalone=False)]
    source.servers = get_nested_value(config, "mcp", "servers") or {}
    source.timezone = get_nested_value(defaults, "userTimezone")

    scratch_by_job: dict[str, str] = {}
    jobs: dict[str, Any] = {}
    with source.record_read_errors(root / "cron/jobs.json"):
        jobs |= {job["id"]: job for job in source.read_table(root / "cron/jobs.json", json5.loads).get("jobs", ())}
    database_path = root / "state/openclaw.sqlite"
    # Read a copy, because even a reader of a database in WAL mode creates files beside it.
    with source.record_read_errors(database_path), tempfile.TemporaryDirectory() as copy_directory:
        for database_file in database_path.parent.glob(f"{database_path.name}*"):
            shutil.copy(database_file, copy_directory)
        if database_path.exists():
            with closing(sqlite3.connect(Path(copy_directory, database_path.name))) as db:
                database_jobs = [json.loads(row[0]) for row in db.execute("SELECT job_json FROM cron_jobs")]
                jobs |= {job["id"]: job for job in database_jobs}
                scratch_by_job = _read_job_scratch(db)
    scratch_jobs = []
    for job_id, job in jobs.items():
        if get_nested_value(job, "payload", "kind") != "heartbeat":
            source.jobs.append(job)
            if scratch_by_job.get(job_id):
                source.omissions.append(
                    f"the scratch text of the job {get_nested_value(job, 'name') or job_id}: copy it into the routine."
                )
        elif job_id in scratch_by_job:
            scratch_jobs.append((job, scratch_by_job[job_id]))
    file_items = _extract_open_items(source.read_text(workspace / "HEARTBEAT.md"))
    file_checklist = Checklist(file_items, str(get_nested_value(defaults, "heartbeat", "every") or "30m"))
    with source.record_read_errors(database_path):
        _add_openclaw_checklists(source, file_checklist, scratch_jobs)
    return source


def read_hermes(root: Path) -> ImportSource:
    """Return the data of the Hermes home `root`, without the skills that Hermes bundles."""
    source = ImportSource()
    config = source.read_table(root / "config.yaml", lambda text: yaml.load(text, NoAliasLoader))
    source.persona = source.read_text(root / "SOUL.md").strip()
    for name in ("USER.md", "MEMORY.md"):
        entries = re.split(r"(?m)^\s*§\s*$", source.read_text(root / "memories" / name))
        source.memories += [(" ".join(entry.split()), name) for entry in entries if entry.strip()]
    bundled_names = {line.partition(":")[0] for line in source.read_text(root / "skills/.bundled_manifest").split()}
    skills = [Path(path) for path, _ in discovery.scan_directories(root / "skills", include_standalone=False)]
    source.skills = [
        path
        for path in skills
        if bundled_names.isdisjoint((path.parent.name, discovery.load_skill_file(str(path)).name))
    ]
    if len(skills) > len(source.skills):
        source.omissions.append(
            f"{len(skills) - len(source.skills)} skills that came with Hermes: `harken skills add` takes any of them."
        )
    source.servers = get_nested_value(config, "mcp_servers") or {}
    source.timezone = get_nested_value(config, "timezone")
    with source.record_read_errors(root / "cron/jobs.json"):
        source.jobs = [dict(job) for job in source.read_table(root / "cron/jobs.json", json.loads).get("jobs", ())]
    return source


def _infer_nanobot_transport(server: RawTable) -> RawTable:
    """Return `server`, with the `type` "sse" where nanobot infers it: for a URL that ends in /sse.

    nanobot infers nothing for a server that has a `type` or a `command`.
    """
    is_inferred = not (get_nested_value(server, "type") or get_nested_value(server, "command"))
    if is_inferred and str(get_nested_value(server, "url")).rstrip("/").endswith("/sse"):
        return {**server, "type": "sse"}
    return server


def read_nanobot(root: Path) -> ImportSource:
    """Return the data of the nanobot home `root`, without its built-in jobs."""
    source = ImportSource()
    config = source.read_table(root / "config.json", json.loads)
    defaults = get_nested_value(config, "agents", "defaults")
    workspace = _locate_workspace(root, get_nested_value(defaults, "workspace"))
    _read_workspace(source, workspace, "memory/MEMORY.md")
    source.timezone = get_nested_value(defaults, "timezone")
    with source.record_read_errors(root / "config.json"):
        servers = get_nested_value(config, "tools", "mcpServers") or {}
        source.servers = {name: _infer_nanobot_transport(server) for name, server in servers.items()}
    jobs: dict[str, Any] = {}
    with source.record_read_errors(workspace / "cron"):
        jobs |= {job["id"]: job for job in source.read_table(workspace / "cron/jobs.json", json.loads).get("jobs", ())}
        # action.jsonl holds the changes that nanobot has not yet merged into jobs.json.
        for line in source.read_text(workspace / "cron/action.jsonl").splitlines():
            action = json.loads(line)
            params = action["params"]
            if action["action"] == "del":
                jobs[params["job_id"]] = None
            else:
                jobs[params["id"]] = params
    user_jobs = {str(job_id): job for job_id, job in jobs.items() if job and job_id not in ("dream", "heartbeat")}
    # Newer versions copy HEARTBEAT.md into a job, even if it is an empty template, and keep the unused file.
    checklist_job_ids = [job_id for job_id in user_jobs if job_id.startswith("import-")]
    for job_id in checklist_job_ids:
        if not _extract_open_items(str(get_nested_value(user_jobs[job_id], "payload", "message") or "")):
            del user_jobs[job_id]
    source.jobs = list(user_jobs.values())
    file_items = _extract_open_items(source.read_text(workspace / "HEARTBEAT.md"))
    if file_items and not checklist_job_ids:
        interval_seconds = get_nested_value(config, "gateway", "heartbeat", "intervalS") or 1800
        source.checklists.append(Checklist(file_items, f"{interval_seconds}s"))
    return source


READERS = {"openclaw": read_openclaw, "hermes": read_hermes, "nanobot": read_nanobot}


def read_assistant_home(assistant: str, root: Path) -> ImportSource:
    """Read `root` with the reader of `assistant`. Raise HarkenError if `root` is not an assistant's home."""
    marker_names = ("openclaw.json", "config.yaml", "config.json", "SOUL.md", "workspace")
    if not any((root / name).exists() for name in marker_names):
        raise HarkenError(f"{root} is not a home of {assistant}.", f"Give its path: `harken import {assistant} PATH`.")
    source = READERS[assistant](root)
    source.omissions.append("Chat history, chat channels, the model and its keys: `harken setup` sets those up.")
    return source
