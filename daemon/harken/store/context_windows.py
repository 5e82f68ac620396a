"""Context windows that were observed to be smaller than the configured size."""

import time

from harken.common.schedule import SECONDS_PER_DAY
from harken.config import ModelSettings
from harken.store import Sql, flags, notices

RETENTION_SECONDS = 7 * SECONDS_PER_DAY  # An observation expires, because a server's window can be raised.


def _build_flag(settings: ModelSettings) -> flags.Flag[tuple[int, float]]:
    """Return the flag that holds the observed window in tokens, and the time of that observation."""
    return flags.Flag(f"window:{settings.name}:{settings.base_url}:{settings.window}")


async def get_observed_window(db: Sql, settings: ModelSettings) -> int | None:
    """Return the window in tokens recorded for the model within RETENTION_SECONDS, or None."""
    window_tokens, observed_at = await _build_flag(settings).get(db) or (None, 0.0)
    return window_tokens if time.time() - observed_at < RETENTION_SECONDS else None


async def record_observed_window(tx: Sql, settings: ModelSettings, window_tokens: int) -> None:
    """Record that the model of `settings` accepts only `window_tokens`, and notify the owner once."""
    flag = _build_flag(settings)
    await flag.put(tx, (window_tokens, time.time()))
    body = (
        f"It refused or cut a long request, so I now keep to about {window_tokens:,} tokens. If its window is larger, "
        "raise it on the server, and set `window` in the model's table in config.toml."
    )
    await notices.add_notice(tx, "message", f"The model {settings.name} has a small window", body, key=flag.name)
