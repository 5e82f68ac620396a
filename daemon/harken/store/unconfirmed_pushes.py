"""Pushes that may have been delivered without a stored success. A later push is labelled as a possible duplicate."""

from harken.store import Sql

# Whether a push on `other.surface` reaches the owner in place of one on surface ?1. A surface whose `behind` is NULL
# gets every notice, so it takes no part in failover.
_IS_SAME_ROUTE_SQL = """(other.surface = ?1 OR NOT EXISTS (
    SELECT 1 FROM surfaces WHERE name IN (?1, other.surface) AND behind IS NULL))"""
_IN_FLIGHT_SQL = "SELECT notice FROM outbox WHERE surface = ?1 AND state = 'sending'"


async def record_in_flight(tx: Sql, surface: str) -> None:
    """Record that the notices which `surface` is sending may have arrived."""
    sql = f"INSERT OR IGNORE INTO unconfirmed_pushes (notice, surface) SELECT notice, ?1 FROM ({_IN_FLIGHT_SQL})"
    await tx.execute(sql, surface)


async def is_possible_duplicate(db: Sql, surface: str) -> bool:
    """Return whether a notice in flight on `surface` has an unconfirmed push or is in flight on a failover surface."""
    return bool(
        await db.fetch_value(
            f"""SELECT 1 FROM unconfirmed_pushes other WHERE notice IN ({_IN_FLIGHT_SQL}) AND {_IS_SAME_ROUTE_SQL}
                UNION ALL
                SELECT 1 FROM outbox other WHERE notice IN ({_IN_FLIGHT_SQL}) AND state = 'sending' AND surface != ?1
                    AND {_IS_SAME_ROUTE_SQL}
                LIMIT 1""",
            surface,
        )
    )


async def clear_in_flight(tx: Sql, surface: str) -> None:
    """Delete the unconfirmed pushes of the notices that `surface` is sending.

    Call this when `surface` has confirmed delivery, before its outbox rows are removed.
    """
    sql = f"DELETE FROM unconfirmed_pushes AS other WHERE notice IN ({_IN_FLIGHT_SQL}) AND {_IS_SAME_ROUTE_SQL}"
    await tx.execute(sql, surface)
