"""The links that a thread's model did not compose. Only these stay live in what a tainted thread shows the owner.

After a prompt injection, a model can put private data in a link, which one tap or preview would send to a third party.
"""

import re

from harken.common import urls
from harken.store import Sql

# A delegated task has its own thread, and shares what it reads with the threads above and below it. Its wake is the
# model's text, and so is a wake or a result with `echo`.
_SOURCE_TEXTS_SQL = """
    WITH RECURSIVE related(thread) AS (
        SELECT ?1
        UNION SELECT parent.thread FROM related JOIN runs child USING (thread)
            JOIN runs parent ON parent.id = child.parent
        UNION SELECT child.thread FROM related JOIN runs parent USING (thread)
            JOIN runs child ON child.parent = parent.id)
    SELECT text FROM wakes WHERE thread IN related AND trigger NOT IN ('delegated', 'subtask')
        AND NOT coalesce(json_extract(facts, '$.echo'), 0)
    UNION ALL SELECT json_extract(data, '$.text') FROM steps JOIN runs ON runs.id = steps.run
        WHERE runs.thread IN related AND kind = 'result' AND json_extract(data, '$.status') = 'ok'
        AND NOT json_extract(data, '$.echo')
        AND (coalesce(json_extract(data, '$.outside'), json_extract(data, '$.skill')) IS NOT NULL
            OR json_extract(data, '$.operation') = 'search_memory')
    UNION ALL SELECT 'https://' || link.value FROM steps JOIN runs ON runs.id = steps.run,
        json_each(data, '$.recalled_links') link WHERE runs.thread IN related AND kind = 'prompt'
    UNION ALL SELECT body FROM notices WHERE thread IN related AND run IS NULL AND kind = 'message'
    UNION ALL SELECT answer FROM notices WHERE thread IN related AND answer IS NOT NULL
    UNION ALL SELECT node.atom FROM live_skills, json_tree(skill) node
        WHERE name = (SELECT routine FROM threads WHERE id = ?1) AND node.type = 'text'
"""


async def list_source_links(db: Sql, thread_id: int) -> set[str]:
    """Return the keys of the links that the owner or a skill wrote or that the thread read, and of their hosts."""
    link_keys = urls.find_link_keys("\n".join(await db.fetch_column(_SOURCE_TEXTS_SQL, thread_id)))
    hosts = {link_key.partition("/")[0] for link_key in link_keys}
    return link_keys | hosts | {re.sub(r":\d+$", "", host) for host in hosts}


async def list_live_links(db: Sql, thread_id: int, text: str) -> set[str] | None:
    """Return the keys of the links in `text` that may stay live, or None if the thread is not tainted."""
    if await db.fetch_value("SELECT mark FROM threads WHERE id = ?", thread_id) is None:
        return None
    link_keys = urls.find_link_keys(text)
    if not link_keys:
        return set()
    return link_keys & await list_source_links(db, thread_id)


async def defang_composed_links(db: Sql, thread_id: int, text: str) -> str:
    """Return `text` with each link that the model composed made inert, if the thread is tainted."""
    live_links = await list_live_links(db, thread_id, text)
    return text if live_links is None else urls.defang_links(text, live_links)
