"""Parsing, error reporting and editing of config.toml."""

import pytest

from harken.common.home import Home
from harken.config import loader
from harken.config.loader import ConfigError

VALID_CONFIG = (
    'timezone = "Europe/Berlin"\n\n[worker]\nidle = "90s"\n\n[mail.personal]\nhost = "h"\nuser = "u"\nport = 993\n'
)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + VALID_CONFIG,
        VALID_CONFIG.replace("\n", "\r\n"),
        VALID_CONFIG.replace("[worker]\nidle", "[Worker]\nIdle").replace("Europe/Berlin", "europe/berlin"),
        VALID_CONFIG.replace("993", '"993"').replace("90s", "1m 30s") + 'folders = "INBOX"\n',
    ],
)
def test_bom_crlf_and_alternative_spellings_parse_identically(tmp_path, text):
    home = Home(tmp_path)
    home.config.write_bytes(text.encode())
    assert loader.load_config(home) == loader.parse_config(VALID_CONFIG)


@pytest.mark.parametrize(
    ("invalid_text", "valid_text", "key", "line_number", "values"),
    [
        ('"soon"', '"90s"', "worker.idle", 4, ["'soon'"]),
        ("99999", "993", "mail.personal.port", 9, ["65535", "99999"]),
        ("prot", "port", "mail.personal.prot", 9, ["known"]),
        ("", 'user = "u"\n', "mail.personal.user", 6, ["missing"]),
        ("Europe/Atlantis", "Europe/Berlin", "timezone", 1, []),
    ],
)
def test_config_error_names_key_and_line(invalid_text, valid_text, key, line_number, values):
    with pytest.raises(ConfigError, match=rf"line {line_number}\b") as raised:
        loader.parse_config(VALID_CONFIG.replace(valid_text, invalid_text))
    assert raised.value.invalid_keys == {tuple(key.split("."))}
    for value in (key, *values):
        assert value in raised.value.cause


def test_syntax_error_names_the_line():
    with pytest.raises(ConfigError, match=r"TOML.*line 4\b") as raised:
        loader.parse_config(VALID_CONFIG.replace('"90s"', "90s"))
    assert not raised.value.invalid_keys


def test_update_table_preserves_comments(tmp_path):
    home = Home(tmp_path)
    home.config.write_text('# mine\n[Model]\nname = "old"  # why\nbase_url = "http://localhost:1"\n')
    loader.update_table(home, "model", {"name": "local", "base_url": None})
    assert home.config.read_text() == '# mine\n[Model]\nname = "local"  # why\n'


@pytest.mark.parametrize(
    ("text", "name"), [('timezone =\xa0"UTC"', "no-break space"), ("timezone = “UTC”", "left double quotation mark")]
)
def test_syntax_error_names_a_lookalike_character(text, name):
    with pytest.raises(loader.ConfigError, match=name):
        loader.parse_config(text)
