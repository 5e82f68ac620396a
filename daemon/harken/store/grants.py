"""Persistent permissions. Each names one operation, the targets that it covers, and the routine that holds it."""

import asyncio
import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from sqlite3 import Row
from typing import Any, Literal

from harken.common.errors import HarkenError
from harken.common.globs import Glob
from harken.common.home import Home, abbreviate_path
from harken.common.schedule import SECONDS_PER_DAY
from harken.rpc.schemas.grants import GrantJson, GrantScopeJson
from harken.store import Sql, revocations
from harken.store.id_inventory import RowIdentity


@dataclass(frozen=True)
class GrantScope:
    """The targets that a grant covers: exact values, the contents of directories, or a skill's globs."""

    kind: Literal["exactly", "folder", "glob"]
    values: tuple[str, ...]

    def contains(self, target: str) -> bool:
        """Return whether `target` is within this scope."""
        if self.kind == "glob":
            return any(Glob(value).matches(target) for value in self.values)
        if self.kind == "folder":
            return any(os.path.join(target, "").startswith(os.path.join(value, "")) for value in self.values)
        return target in self.values

    def __str__(self) -> str:
        if self.kind == "folder":
            return "in " + " and ".join(map(abbreviate_path, self.values))
        return "for " + ", ".join(self.values)


@dataclass(frozen=True)
class Grant:
    """A permission for `routine`, or for the owner's conversations if that is None.

    `digest` identifies the version of the routine's directory. `daily_limit` applies to any 24 hours.
    """

    operation: str
    scope: GrantScope
    daily_limit: int | None
    routine: str | None
    digest: str | None
    id: int = 0
    created_at: float = 0

    def __str__(self) -> str:
        holder = f"the routine {self.routine}" if self.routine else "your own conversations"
        limit_text = f", {self.daily_limit} a day" if self.daily_limit else ""
        return f"{self.operation} {self.scope}, by {holder}{limit_text}"


def serialize_grant(grant: Grant) -> GrantJson:
    """Return the JSON form of `grant`, as an approval notice stores it and as `--json` prints it."""
    return {
        "operation": grant.operation,
        "reach": _serialize_scope(grant.scope),
        "per_day": grant.daily_limit,
        "routine": grant.routine,
        "digest": grant.digest,
        "id": grant.id,
        "created": grant.created_at,
    }


def deserialize_grant(data: Mapping[str, Any]) -> Grant:
    """Return the grant that `serialize_grant` wrote as `data`."""
    return Grant(
        operation=data["operation"],
        scope=GrantScope(data["reach"]["kind"], tuple(data["reach"]["values"])),
        daily_limit=data["per_day"],
        routine=data["routine"],
        digest=data["digest"],
        id=data.get("id", 0),
        created_at=data.get("created", 0),
    )


def _serialize_scope(scope: GrantScope) -> GrantScopeJson:
    # `add_grant` compares the JSON text with that of stored rows, so the order of the keys is fixed.
    return {"kind": scope.kind, "values": list(scope.values)}


def _map_row(row: Row) -> Grant:
    return deserialize_grant({**row, "reach": json.loads(row["reach"])})


async def add_grant(tx: Sql, grant: Grant) -> None:
    """Store `grant`, revoking any grant that has the same operation, scope and routine."""
    identity = (grant.operation, json.dumps(_serialize_scope(grant.scope)), grant.routine)
    replaced_rows = await tx.fetch_all(
        "DELETE FROM grants WHERE operation = ? AND reach = ? AND routine IS ? RETURNING id, created", *identity
    )
    # Without this record, a restore would bring back a replaced grant after its successor is revoked.
    await _record_revocation(tx, replaced_rows)
    await tx.execute(
        "INSERT INTO grants (operation, reach, routine, per_day, digest, created) VALUES (?, ?, ?, ?, ?, ?)",
        *identity,
        grant.daily_limit,
        grant.digest,
        time.time(),
    )


async def list_grants(db: Sql) -> list[Grant]:
    """Return all grants, oldest first."""
    return [_map_row(row) for row in await db.fetch_all("SELECT * FROM grants ORDER BY id")]


async def list_matching_grants(db: Sql, routine: str | None, operation: str) -> list[Grant]:
    """Return the grants of `routine` for `operation`. A `routine` of None selects the owner's conversations."""
    rows = await db.fetch_all("SELECT * FROM grants WHERE routine IS ? AND operation = ?", routine, operation)
    return [_map_row(row) for row in rows]


async def consume_quota(tx: Sql, grant: Grant, call_key: str, amount: int) -> bool:
    """Count `amount` against the daily limit of `grant`, once for each `call_key`, and return True.

    Return False, and count nothing, if the last 24 hours would exceed the limit or the grant no longer exists.
    """
    used_amount = await tx.fetch_value(
        "SELECT total(amount) FROM grant_uses WHERE grant_id = ? AND call != ? AND created > ?",
        grant.id,
        call_key,
        time.time() - SECONDS_PER_DAY,
    )
    if used_amount + amount > (grant.daily_limit or 0):
        return False
    if not await tx.fetch_value("SELECT 1 FROM grants WHERE id = ?", grant.id):
        return False
    await tx.execute("REPLACE INTO grant_uses VALUES (?, ?, ?, ?)", grant.id, call_key, amount, time.time())
    return True


async def revoke_grant(tx: Sql, grant_id: int) -> Grant:
    """Delete and return a grant, and add it to the revocation log. Raise HarkenError if it does not exist."""
    row = await tx.fetch_one("DELETE FROM grants WHERE id = ? RETURNING *", grant_id)
    if row is None:
        raise HarkenError(f"There is no grant {grant_id}.", "See `harken grants`.")
    await _record_revocation(tx, [row])
    return _map_row(row)


async def _record_revocation(tx: Sql, rows: Sequence[Row]) -> None:
    if rows:
        home = Home(tx.path.parent.parent)  # The store is data/harken.db in its home.
        record = revocations.RevocationRecord(grants=[(row["id"], row["created"]) for row in rows])
        await asyncio.to_thread(revocations.append_record, home, record)


async def delete_by_identity(tx: Sql, identities: Sequence[RowIdentity]) -> list[Grant]:
    """Delete the grants with `identities` from a backup, without a record, and return those that existed."""
    rows = []
    for identity in identities:
        rows += await tx.fetch_all("DELETE FROM grants WHERE id = ? AND created = ? RETURNING *", *identity)
    return [_map_row(row) for row in rows]
