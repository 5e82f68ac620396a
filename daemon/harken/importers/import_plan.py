"""Convert another assistant's data into a plan of additions to the home. Nothing existing is replaced."""

import hashlib
import re
import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from harken.common.errors import HarkenError, describe_error
from harken.common.home import Home, write_atomically
from harken.common.schedule import Schedule, normalize_zone_name
from harken.common.text import truncate_line
from harken.common.time_parser.cron import parse_cron_expression
from harken.common.time_parser.literals import parse_seconds
from harken.config import Config, loader
from harken.importers.readers import Checklist, ImportSource, RawTable, get_nested_value
from harken.skills import discovery, install, parser, writer
from harken.skills.enablement import Enablement

MAX_FACT_CHARACTERS = 2000
MAX_PERSONA_CHARACTERS = 8000

_SECRET_PATTERN = re.compile(r"(?i)key|token|secret|passw|auth|credential|cookie|dsn|://[^/]*@")


@dataclass(frozen=True)
class ImportItem:
    """A persona, skill, routine or MCP server to import. Calling `apply` adds it to the home."""

    kind: str
    name: str
    apply: Callable[[], object] | None = None  # None if the home has it already.


@dataclass
class ImportPlan:
    """What an import would add. Each of `omissions` names something that is not imported, with the reason."""

    items: list[ImportItem] = field(default_factory=list)
    memories: list[dict[str, str]] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict)
    omissions: list[str] = field(default_factory=list)


def plan_import(home: Home, assistant: str, source: ImportSource) -> ImportPlan:
    """Return the plan that imports `source`, the data of `assistant`, into `home`. Nothing is written.

    An entry that cannot be converted is listed in the plan's `omissions`.
    """
    plan = ImportPlan(omissions=[*source.omissions])
    config = loader.load_config(home)
    plan.memories = [
        {"text": chunk, "source": f"{assistant}: {file_name}"}
        for text, file_name in source.memories
        for chunk in textwrap.wrap(text, MAX_FACT_CHARACTERS)
    ]

    planners: list[tuple[str, Callable[[], ImportItem]]] = []
    if source.persona:
        planners.append(("SOUL.md", partial(_plan_persona, home, source.persona)))
    planners += [(f"the skill {path.parent.name}", partial(_plan_skill, home, path)) for path in source.skills]
    for job in source.jobs:
        label = f"the job {job.get('name') or job.get('id')}"
        planners.append((label, partial(_plan_job, home, job, source.timezone or config.timezone)))
    for checklist in source.checklists:
        label = f"the heartbeat checklist {checklist.agent_id}".strip()
        planners.append((label, partial(_plan_checklist, home, assistant, checklist, config.timezone)))
    if isinstance(source.servers, dict):
        for name, server in source.servers.items():
            planners.append((f"the MCP server {name}", partial(_plan_server, home, config, plan, name, server)))

    for label, plan_item in planners:
        try:
            item = plan_item()
            if item.apply and any((other.kind, other.name) == (item.kind, item.name) for other in plan.items):
                raise HarkenError(f"another imported {item.kind} has the same name.")
            plan.items.append(item)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            plan.omissions.append(f"{label}: {reason}.")
        except (HarkenError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            plan.omissions.append(f"{label}: {describe_error(error)}")
    return plan


def _plan_persona(home: Home, text: str) -> ImportItem:
    if home.persona.exists() and home.persona.read_text("utf-8-sig").strip() != text:
        raise HarkenError("Harken has a persona.md already.")
    if len(text) > MAX_PERSONA_CHARACTERS:
        raise HarkenError(f"it is longer than {MAX_PERSONA_CHARACTERS:,} characters. Put an excerpt in persona.md.")
    write_persona = None if home.persona.exists() else partial(write_atomically, home.persona, text.encode())
    return ImportItem("persona", "persona.md", write_persona)


def _plan_skill(home: Home, path: Path) -> ImportItem:
    """Return the item for the skill file `path`. Raise HarkenError if it is invalid or its name is in use."""
    skill_file = discovery.load_skill_file(str(path))
    if skill_file.skill is None:
        raise HarkenError(skill_file.errors[0])
    name = skill_file.name

    def install_skill() -> None:
        with install.stage_source(home, str(path.parent)) as staged:
            skill = next(file.skill for file in staged.files if file.skill and file.name == name)
            install.install_skill(home, skill)

    installed_path = install.find_installed_path(home, name)
    if installed_path:
        installed_file = installed_path / "SKILL.md"
        if not installed_file.is_file() or installed_file.read_bytes() != path.read_bytes():
            raise HarkenError("Harken has a different skill of that name.")
    return ImportItem("skill", parser.slugify_name(name), None if installed_path else install_skill)


def _plan_routine(home: Home, name: str, task: str, schedule: Schedule) -> ImportItem:
    """Return the item that creates the paused routine `name`, which performs `task` on `schedule`."""
    path = home.skills / name / "SKILL.md"
    text = writer.build_skill_text(name, task, schedule=replace(schedule, has_explicit_zone=True))
    writer.validate_skill_text(text, path)

    def write_routine() -> None:
        Enablement(home).set_enabled(path, is_enabled=False)
        path.parent.mkdir()
        write_atomically(path, text.encode())

    installed_path = install.find_installed_path(home, name)
    return ImportItem("routine", f"{name} (paused; {schedule})", None if installed_path else write_routine)


def _convert_schedule(raw_schedule: RawTable, zone: str) -> Schedule:
    """Return a job's cron, interval or one-time schedule. `zone` applies unless `raw_schedule` has a `tz`.

    Raise HarkenError if the schedule is of another kind or in the past.
    """
    zone = normalize_zone_name(get_nested_value(raw_schedule, "tz") or zone)
    if expression := get_nested_value(raw_schedule, "expr"):
        fields = expression.split()
        if len(fields) == 6 and fields[0] == "0":  # The first of six fields is the second.
            expression = " ".join(fields[1:])
        return Schedule(zone, cron=parse_cron_expression(expression))

    interval_seconds = (get_nested_value(raw_schedule, "everyMs") or 0) / 1000
    if not interval_seconds:
        interval_seconds = (get_nested_value(raw_schedule, "minutes") or 0) * 60
    if interval_seconds:
        return Schedule(zone, every=interval_seconds)

    timestamp = 0.0
    iso_time = get_nested_value(raw_schedule, "at") or get_nested_value(raw_schedule, "run_at")
    if iso_time:
        due_at = datetime.fromisoformat(iso_time)
        if not due_at.tzinfo:
            due_at = due_at.replace(tzinfo=ZoneInfo(zone))
        timestamp = due_at.timestamp()
    if not timestamp:
        timestamp = (get_nested_value(raw_schedule, "atMs") or 0) / 1000
    if not timestamp:
        raise HarkenError("its schedule is not a cron expression, an interval or a single time.")
    if timestamp <= time.time():
        raise HarkenError("its time has passed.")
    return Schedule(zone, timestamp)


def _plan_job(home: Home, job: RawTable, zone: str) -> ImportItem:
    """Return the routine item for `job`. Its name includes a hash of the job's id, by which a later import finds it."""
    prompt = (
        get_nested_value(job, "payload", "message") or get_nested_value(job, "payload", "text") or job.get("prompt")
    )
    if not prompt or job.get("script"):
        raise HarkenError("it runs a script or a command. Put that in a skill, as a pre-check.")
    load_instructions = [f"Load the skill {name} first." for name in job.get("skills") or ()]
    id_hash = hashlib.sha256(str(job["id"]).encode()).hexdigest()[:4]
    name = parser.slugify_name(f"{truncate_line(job.get('name') or prompt, 40)} {id_hash}")
    task = "\n\n".join([*load_instructions, prompt, "Tell me the result."])
    return _plan_routine(home, name, task, _convert_schedule(job["schedule"], zone))


def _plan_checklist(home: Home, assistant: str, checklist: Checklist, zone: str) -> ImportItem:
    name = parser.slugify_name(f"{assistant} checklist {checklist.agent_id}")
    task = f"Go through this list. Tell me only of what needs my attention.\n\n{checklist.text}"
    return _plan_routine(home, name, task, Schedule(zone, every=parse_seconds(checklist.interval) or 1800))


def _plan_server(home: Home, config: Config, plan: ImportPlan, name: str, raw_server: RawTable) -> ImportItem:
    """Return the item that adds the MCP server `name` to config.toml, and add its secrets and omissions to `plan`.

    Secret values in `env` and `headers` are replaced with references. Raise HarkenError if the server is disabled or
    unsupported, has a secret in its URL or arguments, or conflicts with a configured one.
    """
    name = "-".join(re.findall(r"[A-Za-z0-9]+", name))[:30]
    table_name = f"mcp.{name}"
    if raw_server.get("enabled") is False:
        raise HarkenError("it is switched off.")
    if "sse" in (raw_server.get("type"), raw_server.get("transport")):
        raise HarkenError("it uses the SSE transport. Add its streamable HTTP URL by hand, if it has one.")
    uses_oauth = raw_server.get("auth") == "oauth"
    if raw_server.get("auth") and not uses_oauth:
        raise HarkenError("its `auth` is not OAuth. Add it by hand, with its credentials in `headers`.")
    values: dict[str, Any] = {key: raw_server[key] for key in ("command", "args", "cwd", "url") if raw_server.get(key)}
    url_query = raw_server.get("url", "").partition("?")[2]
    if any(_SECRET_PATTERN.search(text) for text in [url_query, *_iter_options_and_urls(values.get("args", ()))]):
        raise HarkenError("its arguments or its address seem to hold a secret. Add it by hand, with that in `env`.")
    secrets = {}
    for section in ("env", "headers"):
        for key, value in (raw_server.get(section) or {}).items():
            if section == "headers" or _SECRET_PATTERN.search(f"{key} {value}"):
                secret_suffix = re.sub(r"\W", "_", key).lower()
                secrets[f"{table_name}.{secret_suffix}"] = str(value)
                config_value = f"{{secret.{secret_suffix}}}"
            else:
                config_value = str(value)
            values.setdefault(section, {})[key] = config_value
    server = Config.model_validate({"mcp": {name: values}}).mcp[name]
    if config.mcp.get(name, server) != server:
        raise HarkenError("Harken has a different MCP server of that name.")
    plan.secrets |= {key: value for key, value in secrets.items() if "${" not in value}
    plan.omissions += [
        f"the secret {key}, which names a variable: `harken secret set {key}`."
        for key, value in secrets.items()
        if "${" in value
    ]
    if uses_oauth:
        plan.omissions.append(f"the OAuth sign-in of {name}: run `harken mcp login {name}`.")
    if uses_oauth and raw_server.get("oauth"):
        plan.omissions.append(f"the OAuth client settings of {name}: add them under [{table_name}.oauth].")
    if raw_server.get("tools") or (get_nested_value(raw_server, "enabledTools") or ["*"]) != ["*"]:
        plan.omissions.append(
            f"the list of allowed tools of {name}: each of its tools asks, and [[gate.deny]] can bar one."
        )
    return ImportItem(
        "MCP server", name, None if name in config.mcp else partial(loader.update_table, home, table_name, values)
    )


def _iter_options_and_urls(arguments: list[object]) -> Iterator[str]:
    return (text for text in map(str, arguments) if text.startswith("-") or "://" in text)
