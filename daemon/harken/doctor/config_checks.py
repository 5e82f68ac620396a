"""The check of config.toml."""

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config, loader
from harken.config.loader import ConfigError


async def check_config(home: Home) -> str:
    """Validate config.toml and return a description of it. Raise HarkenError if it is invalid."""
    try:
        loader.load_config(home)
    except ConfigError as error:
        raise HarkenError(error.cause, f"Edit {home.config}.") from None
    return "It is valid." if home.config.exists() else "There is no config.toml, so the defaults hold."


def load_config_or_defaults(home: Home) -> Config:
    """Return the config that the daemon would use, or the defaults if none is usable, so other checks can run."""
    try:
        return loader.load_effective_config(home)
    except ConfigError:
        return Config()
