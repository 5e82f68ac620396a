"""Paginated lists for the dashboard. Each page includes the row count of the whole list."""

import json
from sqlite3 import Row
from typing import Literal, cast

from harken.rpc.schemas.dashboard import Page, SkillPageRow, ThreadRow
from harken.rpc.schemas.runs import DetailedRunRow
from harken.store import Sql, runs, skills

ThreadFilter = Literal["all", "open", "held"]
RunFilter = Literal["all", "open", "failed", "owner"]
SkillFilter = Literal["routines", "skills", "problems"]

_SKILL_CONDITIONS = {"routines": "routine", "skills": "1", "problems": "(broken OR unmet != '[]')"}
_THREAD_CONDITIONS = {
    "all": "1",
    "open": "c.thread IN (SELECT thread FROM notices WHERE open)",
    "held": "c.thread IN (SELECT thread FROM holds JOIN notices ON id = notice)",
}
_RUN_CONDITIONS = {
    "all": "1",
    "open": "state IN ('queued', 'running', 'waiting')",
    "failed": "state = 'failed'",
    "owner": "trigger = 'owner'",
}
_LIKE_SQL = "LIKE ? ESCAPE '\\'"
SELECT_RUNS_SQL = f"""SELECT r.id, r.thread, r.trigger, r.routine, r.state, r.generation, r.crashes, r.attempts,
                  r.waits_for, r.worked, r.outcome, r.answer, r.told, r.created, r.changed, r.parent, r.call,
                  {runs.TITLE_SQL}, {runs.DISPLAY_STATE_SQL} AS display_state, t.mark, c.tokens, c.dollars
              FROM runs r JOIN threads t ON t.id = r.thread LEFT JOIN costs c ON c.run = r.id"""


def map_run_row(row: Row) -> DetailedRunRow:
    """Return the JSON form of `row`, which a query that starts with SELECT_RUNS_SQL selected."""
    return cast("DetailedRunRow", dict(row))


def _build_like_pattern(query: str) -> str:
    """Return a LIKE pattern that matches `query` as a literal substring."""
    escaped = "".join(f"\\{character}" if character in "\\%_" else character for character in query.strip())
    return f"%{escaped}%"


async def get_thread_page(db: Sql, thread_filter: ThreadFilter, query: str, offset: int, limit: int) -> Page[ThreadRow]:
    """Return a page of the conversations that pass `thread_filter`, most recently active first.

    A non-blank `query` must occur in the title of the thread or of one of its notices. A row's `kind` is that of the
    thread's highest-priority open notice.
    """
    where = _THREAD_CONDITIONS[thread_filter]
    parameters = []
    if query.strip():
        where += f""" AND c.thread IN (SELECT id FROM threads WHERE title {_LIKE_SQL}
                                       UNION ALL SELECT thread FROM notices WHERE title {_LIKE_SQL})"""
        parameters = [_build_like_pattern(query)] * 2
    rows = await db.fetch_all(
        f"""SELECT t.id, t.routine, p.last,
                iif(n.id IS NULL OR r.id = (SELECT min(id) FROM runs WHERE thread = t.id) AND r.trigger = 'owner'
                    OR json_extract(n.data, '$.answer'), t.title, n.title) AS title,
                substr(iif(r.trigger = 'owner' AND r.answer != '' AND r.changed >= coalesce(n.created, 0),
                           r.answer, n.body), 1, 400) AS preview,
                r.state,
                (SELECT kind FROM notices WHERE open AND thread = t.id
                 ORDER BY instr('approval question health message', kind) LIMIT 1) AS kind
            FROM (SELECT * FROM conversations c WHERE {where} ORDER BY last DESC, thread DESC LIMIT ? OFFSET ?) p
            JOIN threads t ON t.id = p.thread
            LEFT JOIN notices n ON n.id = (SELECT max(id) FROM notices WHERE thread = t.id)
            LEFT JOIN runs r ON r.id = (SELECT max(id) FROM runs WHERE thread = t.id)
            ORDER BY p.last DESC, t.id DESC""",
        *parameters,
        limit,
        offset,
    )
    row_count = await db.fetch_value(f"SELECT count(*) FROM conversations c WHERE {where}", *parameters)
    return {"total": row_count, "rows": [cast("ThreadRow", dict(row)) for row in rows]}


async def get_run_page(db: Sql, run_filter: RunFilter, query: str, offset: int, limit: int) -> Page[DetailedRunRow]:
    """Return a page of the runs that pass `run_filter`, newest first, with answers cut to 200 characters.

    A non-blank `query` must occur in the routine's name or the thread's title.
    """
    where = _RUN_CONDITIONS[run_filter]
    parameters = []
    if query.strip():
        where += f" AND (routine {_LIKE_SQL} OR thread IN (SELECT id FROM threads WHERE title {_LIKE_SQL}))"
        parameters = [_build_like_pattern(query)] * 2
    rows = await db.fetch_all(
        f"{SELECT_RUNS_SQL} WHERE r.id IN (SELECT id FROM runs WHERE {where} ORDER BY id DESC LIMIT ? OFFSET ?)"
        " ORDER BY r.id DESC",
        *parameters,
        limit,
        offset,
    )
    row_count = await db.fetch_value(f"SELECT count(*) FROM runs WHERE {where}", *parameters)
    return {"total": row_count, "rows": [{**map_run_row(row), "answer": (row["answer"] or "")[:200]} for row in rows]}


async def get_skill_page(db: Sql, skill_filter: SkillFilter, query: str, offset: int, limit: int) -> Page[SkillPageRow]:
    """Return a page of the skill files that pass `skill_filter`, ordered by name.

    A non-blank `query` must occur in the name or the description. A row's `id` is the name under the filter "routines",
    and otherwise the name and the path.
    """
    where = _SKILL_CONDITIONS[skill_filter]
    parameters = []
    if query.strip():
        where += f" AND (name {_LIKE_SQL} OR json_extract(skill, '$.description') {_LIKE_SQL})"
        parameters = [_build_like_pattern(query)] * 2
    rows = await db.fetch_all(
        f"""SELECT iif(?, name, name || char(9) || path) AS id, {skills.SKILL_COLUMNS_SQL},
                (SELECT min(due) FROM jobs WHERE routine = s.name) AS next,
                (SELECT state FROM heartbeats WHERE name = 'routine:' || s.name) AS beat,
                (SELECT json_group_array(state) FROM (
                    SELECT {runs.DISPLAY_STATE_SQL} AS state FROM runs r WHERE routine = s.name AND parent IS NULL
                    ORDER BY id DESC LIMIT 8
                )) AS history
            FROM skills s WHERE s.id IN (SELECT id FROM skills WHERE {where} ORDER BY name, rank, path LIMIT ? OFFSET ?)
            ORDER BY name, rank, path""",
        skill_filter == "routines",
        *parameters,
        limit,
        offset,
    )
    row_count = await db.fetch_value(f"SELECT count(*) FROM skills WHERE {where}", *parameters)
    return {"total": row_count, "rows": [_map_skill_row(row) for row in rows]}


def _map_skill_row(row: Row) -> SkillPageRow:
    return {
        "id": row["id"],
        **skills.map_skill_row(row),
        "next": row["next"],
        "beat": row["beat"],
        "history": json.loads(row["history"])[::-1],
    }
