"""Which models send their reasoning as reply text. A new worker reads this, so that it streams none of it."""

from harken.config import ModelSettings
from harken.store import Sql, flags


def _build_flag(settings: ModelSettings) -> flags.Flag[bool]:
    return flags.Flag(f"inline-reasoning:{settings.name}:{settings.base_url}")


async def is_recorded(db: Sql, settings: ModelSettings) -> bool:
    """Return whether the model of `settings` was last observed to put its reasoning in the reply text."""
    return bool(await _build_flag(settings).get(db))


async def record_observation(tx: Sql, settings: ModelSettings, has_inline_reasoning: bool) -> None:
    """Record whether the model of `settings` put its reasoning in the reply text."""
    await _build_flag(settings).put(tx, has_inline_reasoning)
