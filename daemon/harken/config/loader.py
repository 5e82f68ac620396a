"""Read config.toml, report each error with its key and line, and edit the file in place."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harken.common.errors import FatalStartupError, describe_error
from harken.common.home import Home, write_atomically
from harken.common.validation import describe_validation_error, normalize_key
from harken.config import Config

MAX_CONFIG_BYTES = 1 << 20

KeyPath = tuple[str | int, ...]


class ConfigError(FatalStartupError):
    """config.toml cannot be read or is invalid.

    `invalid_keys` holds the path of each key that failed validation. If unknown keys are the only errors,
    `usable_config` is the config without them.
    """

    def __init__(
        self, cause: str, usable_config: Config | None = None, invalid_keys: frozenset[KeyPath] = frozenset()
    ) -> None:
        super().__init__(cause)
        self.usable_config = usable_config
        self.invalid_keys = invalid_keys


def read_config_text(path: Path) -> str:
    """Return the text of the config file `path`, or "" if it does not exist.

    Raise ConfigError if it is unreadable, not UTF-8, or larger than MAX_CONFIG_BYTES.
    """
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ConfigError(f"config.toml is larger than {MAX_CONFIG_BYTES >> 20} MiB.")
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise ConfigError("config.toml is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"config.toml cannot be read: {describe_error(error)}") from None


def parse_config(text: str) -> Config:
    """Return the config that the TOML `text` defines. Raise ConfigError, which describes up to 10 invalid keys."""
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as syntax_error:
        hint = _describe_syntax_error(syntax_error)
        raise ConfigError(f"config.toml is not valid TOML: {syntax_error}.{hint}") from None
    except RecursionError:
        raise ConfigError("config.toml is nested too deeply.") from None
    try:
        return Config.model_validate(tables)
    except ValidationError as validation_error:
        errors = validation_error.errors()
    lines = []
    for error in errors[:10]:
        line_number = _find_line_number(text, error["loc"])
        dotted_key = ".".join(map(str, error["loc"]))
        lines.append(f"config.toml, line {line_number}: {dotted_key} {describe_validation_error(error)}.")
    usable_config = None
    # An int in `loc` indexes a list of tables, such as the gate's rules. Removing a key there would widen the rule.
    if all(error["type"] == "extra_forbidden" and int not in map(type, error["loc"]) for error in errors):
        for error in errors:
            _remove_key(tables, error["loc"])
        with suppress(ValidationError):
            usable_config = Config.model_validate(tables)
    raise ConfigError("\n".join(lines), usable_config, frozenset(error["loc"] for error in errors))


def _describe_syntax_error(error: tomllib.TOMLDecodeError) -> str:
    """Name the character at `error` if it is not ASCII, since it may look like a space or a quote."""
    character = error.doc[error.pos : error.pos + 1]
    if character.isascii():
        return ""
    return f" The character there is {unicodedata.name(character, 'unnamed').lower()} (U+{ord(character):04X})."


def parse_table(name: str, values: Mapping[str, object]) -> Any:
    """Validate `values` as the top-level table `name`, and return its settings. Raise ConfigError if invalid."""
    try:
        return getattr(Config.model_validate({name: values}), name)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
        raise ConfigError(f"{'.'.join(map(str, error['loc']))} {describe_validation_error(error)}.") from None


def load_config(home: Home) -> Config:
    """Return the config in `home`, or the defaults if there is no file. Raise ConfigError if it is invalid."""
    return parse_config(read_config_text(home.config))


def load_effective_config(home: Home) -> Config:
    """Return the config of `home`, ignoring unknown keys. If it has other errors, return the last good config.

    Raise the ConfigError of config.toml if neither is usable.
    """
    try:
        return load_config(home)
    except ConfigError as error:
        if error.usable_config:
            return error.usable_config
        if not home.last_good_config.is_file():
            raise
        try:
            return parse_config(read_config_text(home.last_good_config))
        except ConfigError as fallback_error:
            if fallback_error.usable_config:
                return fallback_error.usable_config
        raise


def _remove_key(table: dict[str, Any], key_path: KeyPath) -> None:
    """Delete the nested key `key_path` from `table`, in each of its spellings."""
    for name in [name for name in table if normalize_key(name) == normalize_key(key_path[0])]:
        if len(key_path) == 1:
            del table[name]
        else:
            _remove_key(table[name], key_path[1:])


def _find_line_number(text: str, key_path: KeyPath) -> int:
    """Return the number of the line in `text` that sets the longest prefix of `key_path`, or 1 if none does.

    tomllib records no positions, so this scans the table headers and assignments itself.
    """
    expected_path = [normalize_key(key) for key in key_path]
    table_path: list[str] = []
    array_indexes: dict[str, int] = {}
    best_prefix_length = 0
    best_line_number = 1
    for line_number, line in enumerate(text.split("\n"), 1):
        match = re.match(r"""\s*(\[\[?)?([\w."' -]+?)\s*(?(1)\]|=)""", line)
        if not match:
            continue
        bracket, dotted_key = match.groups()
        keys = [normalize_key(key).strip("\"'") for key in dotted_key.split(".")]
        if bracket == "[[":
            array_indexes[dotted_key] = array_indexes.get(dotted_key, -1) + 1
            keys.append(str(array_indexes[dotted_key]))
        if bracket:
            table_path = keys
        path = keys if bracket else table_path + keys
        prefix_length = min(len(path), len(expected_path))
        if path[:prefix_length] == expected_path[:prefix_length] and prefix_length > best_prefix_length:
            best_prefix_length = prefix_length
            best_line_number = line_number
    return best_line_number


def update_table(home: Home, table_name: str, values: Mapping[str, object]) -> None:
    """Set `values` in the table `table_name` of config.toml, such as `mail.personal`. A None value removes its key.

    Comments and the spelling of keys are preserved. Raise ConfigError, and write nothing, if the result is invalid.
    """
    import tomlkit

    text = read_config_text(home.config)
    try:
        document = tomlkit.parse(text)
    except ValueError as error:
        raise ConfigError(f"config.toml is not valid TOML: {error}.") from None
    table: Any = document
    for segment in table_name.split("."):
        spelled_segment = next((name for name in table if normalize_key(name) == normalize_key(segment)), segment)
        table = table.setdefault(spelled_segment, {})
    for key, value in values.items():
        spelled_key = next((name for name in table if normalize_key(name) == key), key)
        if value is None:
            table.pop(spelled_key, None)
        else:
            table[spelled_key] = value
    text = tomlkit.dumps(document)
    parse_config(text)
    write_atomically(home.create().config, text.encode())
