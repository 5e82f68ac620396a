"""Prepare an unpacked backup to replace a home's state. Only `harken restore` imports this."""

import sqlite3
from dataclasses import dataclass

from harken import backup
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.text import format_count, truncate_line
from harken.skills.restore import retain_disabled_skills
from harken.store import NewerFormatError, Sql, grants, open_store, restore, revocations
from harken.store.restore_revocations import PendingRevocations, find_pending_revocations
from harken.worker.erasure_replay import replay_erasures
from harken_memory import Memories

MAX_LISTED_ITEMS = 20


@dataclass(frozen=True)
class PreparedRestore:
    """The result of `prepare_restore`, which `harken restore` needs to complete the restore."""

    summary: str  # The body of the notice that the restored store holds.
    record: revocations.RevocationRecord | None  # To append to the log before the databases are replaced.


async def prepare_restore(home: Home, staged: Home, manifest: backup.Manifest, date_text: str) -> PreparedRestore:
    """Migrate the databases in `staged`, and withdraw from it what `home` has withdrawn. `home` is not modified."""
    try:
        pending = find_pending_revocations(home, staged, manifest.revocation_records)
        async with open_store(staged) as db, Memories.open(staged.memory, None) as memories:
            erased_count = await replay_erasures(db, memories, pending.erasures)
            async with db.write() as tx:
                remarks = [
                    *await _withdraw_grants(tx, home, pending),
                    *_describe_erasures(erased_count, pending),
                    *_withdraw_skills(home, staged, pending),
                    *await _reconcile_reminders(tx, home),
                    *_compare_config(home, staged),
                ]
                notice = await restore.reconcile_restored_store(tx, home.store, manifest.created_at, date_text, remarks)
    except NewerFormatError:
        raise HarkenError(
            "The backup was made by a newer Harken.", "Upgrade, and try again. Nothing was changed."
        ) from None
    except sqlite3.Error as error:
        raise HarkenError(f"The backup's databases cannot be used: {error}.", "Nothing was changed.") from None
    for copy in staged.data.glob("*.format-*"):  # Made by a migration, before the forgotten text was erased.
        copy.unlink()
    record = revocations.RevocationRecord(inventories=pending.new_inventories) if pending.new_inventories else None
    return PreparedRestore(notice.body, record)


def _format_list(heading: str, items: list[str]) -> list[str]:
    """Return `heading` and one line for each of `items`, or nothing if there are no `items`."""
    if not items:
        return []
    lines = [heading, *(f"- {truncate_line(item, 200)}" for item in items[:MAX_LISTED_ITEMS])]
    if len(items) > MAX_LISTED_ITEMS:
        lines.append(f"- and {len(items) - MAX_LISTED_ITEMS:,} more")
    return lines


async def _withdraw_grants(tx: Sql, home: Home, pending: PendingRevocations) -> list[str]:
    """Delete the restored grants that were revoked, or whose record is lost. Return lines for the notice."""
    revoked_grants = await grants.delete_by_identity(tx, pending.grants)
    remarks = [f"Left out {format_count(len(revoked_grants), 'grant')} that you had revoked."] if revoked_grants else []
    if "grants" not in pending.unverified_tables:
        return remarks
    remaining_grants = await grants.list_grants(tx)
    has_lost_store = all(inventory.table != "grants" for inventory in pending.new_inventories)
    has_run_daemon = home.store.exists() or (home.logs / "resident.log").exists()
    if has_lost_store and has_run_daemon:
        await grants.delete_by_identity(tx, [(grant.id, grant.created_at) for grant in remaining_grants])
        heading = "The store that shows whether you revoked these grants is lost, so I will ask for them again:"
    else:
        heading = "This home has no record of whether you revoked these grants. `harken grants revoke ID` ends one:"
    return remarks + _format_list(heading, [f"{grant.id}: {grant}" for grant in remaining_grants])


def _describe_erasures(erased_count: int, pending: PendingRevocations) -> list[str]:
    remarks = []
    if erased_count:
        noun = "memory" if erased_count == 1 else "memories"
        remarks.append(f"Erased {erased_count:,} forgotten {noun} from the backup's databases.")
    if "memories" in pending.unverified_tables:
        remarks.append(
            "This home has no complete record of what you had me forget after the backup. Check `harken memory list`."
        )
    return remarks


def _withdraw_skills(home: Home, staged: Home, pending: PendingRevocations) -> list[str]:
    """Disable the restored skills that `home` has since paused or deleted. Return lines for the notice."""
    paused_paths = retain_disabled_skills(home, staged, is_same_home=pending.is_same_home)
    return _format_list("These skills are off, since you paused or deleted them after the backup:", paused_paths)


async def _reconcile_reminders(tx: Sql, home: Home) -> list[str]:
    later_reminders = await restore.reconcile_reminders(tx, home.store)
    return _format_list("These reminders were set after the backup. Set them again if you need them:", later_reminders)


def _compare_config(home: Home, staged: Home) -> list[str]:
    """Return a line for the notice if `home` has a config.toml that differs from that of `staged`."""
    if not home.config.is_file() or (staged.config.exists() and staged.config.read_bytes() == home.config.read_bytes()):
        return []
    return ["The backup's config.toml differs from the one it replaces. Check what it permits before you start Harken."]
