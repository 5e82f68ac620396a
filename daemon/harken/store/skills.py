"""The index of the skill files, so that a restart reads only those that changed."""

import json
from collections.abc import Iterable, Mapping
from sqlite3 import Row
from typing import cast

from harken.common.errors import HarkenError
from harken.rpc.schemas.runs import RoutineRunRow
from harken.rpc.schemas.skills import SkillRow
from harken.skills.discovery import SkillFile
from harken.skills.parser import slugify_name
from harken.skills.skill import Skill
from harken.store import Sql
from harken.store.runs import DISPLAY_STATE_SQL

SKILL_COLUMNS_SQL = """name, path, iif(broken, problems, unmet) AS problems, routine, enabled,
    coalesce(json_extract(skill, '$.description'), '') AS description,
    CASE WHEN broken THEN 'broken' WHEN NOT EXISTS (SELECT 1 FROM chosen_skills WHERE id = s.id)
    THEN 'shadowed' WHEN unmet != '[]' THEN 'unavailable' ELSE 'ready' END AS state"""


async def get_file_versions(db: Sql, paths: Iterable[str]) -> dict[str, str]:
    """Return the stored version, by path, of each of `paths` that is indexed."""
    sql = "SELECT path, version FROM skills WHERE path IN (SELECT value FROM json_each(?))"
    return {path: version for path, version in await db.fetch_all(sql, json.dumps([*paths]))}  # noqa: C416


async def count_skill_files(db: Sql) -> int:
    """Return the number of indexed skill files, including broken ones."""
    return int(await db.fetch_value("SELECT count(*) FROM skills"))


async def list_paths(db: Sql, after_path: str, limit: int) -> list[str]:
    """Return, in order, up to `limit` indexed paths that sort after `after_path`."""
    return await db.fetch_column("SELECT path FROM skills WHERE path > ? ORDER BY path LIMIT ?", after_path, limit)


async def save_skill_file(tx: Sql, file: SkillFile) -> None:
    """Insert or update the index row of `file`. A routine whose file is now broken keeps its last valid version."""
    skill = file.skill
    skill_json = None
    requirements_json = "{}"
    if skill:
        stored_skill = skill if skill.wakes else skill.model_copy(update={"body": ""})
        skill_json = stored_skill.model_dump_json()
        requirements_json = skill.requires.model_dump_json(exclude_defaults=True)
    is_routine = bool(skill and skill.wakes)
    is_offered = not skill or skill.for_model or is_routine
    await tx.execute(
        """INSERT INTO skills (path, version, name, skill, routine, problems, broken, rank, enabled, offered, slug,
               requires)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, nullif(?12, '{}'))
           ON CONFLICT DO UPDATE SET version = ?2, problems = ?6, broken = ?7, enabled = ?9, offered = ?10,
               name = iif(?7 AND routine, name, ?3), skill = iif(?7 AND routine, skill, ?4),
               slug = iif(?7 AND routine, slug, ?11), routine = iif(?7, routine, ?5),
               requires = iif(?7, requires, excluded.requires), unmet = iif(?7 OR ?12 = requires, unmet, '[]')""",
        file.path,
        file.version,
        file.name,
        skill_json,
        is_routine,
        json.dumps(file.errors),
        skill is None,
        file.root_index,
        file.is_enabled,
        is_offered,
        slugify_name(file.name),
        requirements_json,
    )


async def remove_skill_files(tx: Sql, paths: Iterable[str]) -> None:
    """Delete the index rows of `paths`. The files on disk are not touched."""
    await tx.execute_many("DELETE FROM skills WHERE path = ?", [(path,) for path in paths])


async def list_requirements(db: Sql) -> list[tuple[str, str]]:
    """Return each distinct set of requirements, with the list of those last found unmet. Both are JSON text."""
    rows = await db.fetch_all("SELECT DISTINCT requires, unmet FROM skills WHERE requires NOT NULL")
    return [tuple(row) for row in rows]


async def set_unmet_requirements(tx: Sql, unmet_by_requirements: Mapping[str, str]) -> None:
    """Store the list of unmet requirements for each set of requirements. Keys and values are JSON text."""
    await tx.execute_many("UPDATE skills SET unmet = ?2 WHERE requires = ?1", unmet_by_requirements.items())


def _load_skill(row: Row) -> Skill:
    return Skill.model_validate_json(row["skill"]).model_copy(update={"enabled": bool(row["enabled"])})


async def find_skill(db: Sql, name: str) -> Skill | None:
    """Return the skill with exactly this `name`, even if it is disabled or unavailable, or None."""
    row = await db.fetch_one("SELECT skill, enabled FROM chosen_skills WHERE name = ?", name)
    return _load_skill(row) if row else None


async def find_skill_by_path(db: Sql, path: str) -> Skill | None:
    """Return the skill loaded from `path`, or None if there is none or another skill shadows it."""
    row = await db.fetch_one("SELECT skill, enabled FROM chosen_skills WHERE path = ?", path)
    return _load_skill(row) if row else None


async def resolve_skill_name(db: Sql, name: str) -> Skill | None:
    """Return the skill that matches `name` exactly or by slug, or None: `agent-browser` finds "Agent Browser"."""
    row = await db.fetch_one(
        "SELECT skill, enabled FROM chosen_skills WHERE slug = ? ORDER BY rank, path", slugify_name(name) or None
    )
    if exact_match := await find_skill(db, name):
        return exact_match
    return _load_skill(row) if row else None


async def list_active_routines(db: Sql) -> list[Skill]:
    """Return the routines that are enabled and whose requirements are met."""
    rows = await db.fetch_all("SELECT skill, enabled FROM live_skills WHERE routine AND enabled")
    return [_load_skill(row) for row in rows]


async def list_all_routines(db: Sql, loaded_routines: Mapping[str, Skill] | None = None) -> list[Skill]:
    """Return all routines, including disabled and unavailable ones, ordered by name.

    Those in `loaded_routines` are returned as given, and are not read again.
    """
    loaded_routines = loaded_routines or {}
    rows = await db.fetch_all(
        """SELECT skill, enabled FROM chosen_skills
           WHERE routine AND name NOT IN (SELECT value FROM json_each(?))""",
        json.dumps([*loaded_routines]),
    )
    return sorted([*loaded_routines.values(), *map(_load_skill, rows)], key=lambda routine: routine.name)


async def list_routine_runs(db: Sql, routine: str, limit: int) -> list[RoutineRunRow]:
    """Return the last `limit` top-level runs of `routine` that the owner did not start, oldest first."""
    rows = await db.fetch_all(
        f"""SELECT id, thread, trigger, state, outcome, answer, worked, created, {DISPLAY_STATE_SQL} AS display_state,
               (SELECT summary FROM wakes WHERE run = r.id ORDER BY id LIMIT 1) AS woke
           FROM runs r WHERE routine = ? AND trigger != 'owner' AND parent IS NULL ORDER BY id DESC LIMIT ?""",
        routine,
        limit,
    )
    return [cast("RoutineRunRow", dict(row)) for row in reversed(rows)]


async def list_non_routine_skills(db: Sql, limit: int) -> list[Skill]:
    """Return up to `limit` usable skills that are not routines, in no particular order."""
    skill_jsons = await db.fetch_column("SELECT skill FROM live_skills WHERE NOT routine LIMIT ?", limit)
    return [Skill.model_validate_json(skill_json) for skill_json in skill_jsons]


async def list_skill_rows(db: Sql, offset: int = 0, limit: int = -1, *, only_unhealthy: bool = False) -> list[SkillRow]:
    """Return one row for each skill file, ordered by name. A `limit` of -1 means no limit.

    With `only_unhealthy`, return only the enabled files that are broken or are routines with unmet requirements.
    """
    where = "WHERE enabled AND (broken OR routine AND unmet != '[]')" if only_unhealthy else ""
    rows = await db.fetch_all(
        f"""SELECT {SKILL_COLUMNS_SQL}
            FROM skills s WHERE id IN (SELECT id FROM skills {where}
                                       ORDER BY name, rank, path LIMIT ? OFFSET ?)
            ORDER BY name, rank, path""",
        limit,
        offset,
    )
    return [map_skill_row(row) for row in rows]


def map_skill_row(row: Row) -> SkillRow:
    """Map a row that has the columns of SKILL_COLUMNS_SQL to its RPC form."""
    return {
        "name": row["name"],
        "path": row["path"],
        "problems": [] if row["problems"] == "[]" else json.loads(row["problems"]),
        "routine": bool(row["routine"]),
        "enabled": bool(row["enabled"]),
        "description": row["description"],
        "state": row["state"],
    }


async def get_skill_file(db: Sql, name: str, path: str | None) -> tuple[SkillRow, Skill | None]:
    """Return the row of a file of the skill `name`, preferring `path`, and the skill last loaded from it, if any.

    Raise HarkenError if no file has that name.
    """
    row = await db.fetch_one(
        f"SELECT {SKILL_COLUMNS_SQL}, skill FROM skills s WHERE name = ? ORDER BY path IS NOT ?, rank, path", name, path
    )
    if row is None:
        raise HarkenError(f"There is no skill {name!r:.80} any more.")
    return map_skill_row(row), Skill.model_validate_json(row["skill"]) if row["skill"] else None


async def delete_dropped_file_indexes(tx: Sql, routine: str) -> None:
    """Delete the dropped file indexes of `routine` without waiting for their grace period to end."""
    await tx.execute("DELETE FROM file_watches WHERE dropped NOT NULL AND instr(key, ?) = 1", f"{routine}:")


async def get_last_wake_run_id(db: Sql) -> int | None:
    """Return the run id of the newest wake, or None if there is no wake or it has no run."""
    run_id: int | None = await db.fetch_value("SELECT run FROM wakes ORDER BY id DESC LIMIT 1")
    return run_id
