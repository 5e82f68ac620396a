from harken.integrations.mail import isolated_parser
from tests.support.dovecot import build_mail

CRASHING_PARSER_SOURCE = """
import os
from harken.integrations.mail import message
parse = message.parse_mail
message.parse_mail = lambda raw: os._exit(9) if b"poison" in raw else parse(raw)
"""


def test_message_that_crashes_parser_gets_warning_and_others_are_parsed(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(CRASHING_PARSER_SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    chunked_mail = build_mail("third", "In two pieces.")
    parsed = isolated_parser.parse_isolated(
        {1: [build_mail("first")], 2: [build_mail("poison")], 3: [chunked_mail[:-8], chunked_mail[-8:]]}
    )
    assert [parsed[uid].text for uid in (1, 2, 3)] == ["Hello.", "", "In two pieces."]
    (warning,) = parsed[2].warnings
    assert parsed[2].subject == "poison" and "parser" in warning and isolated_parser.TIMEOUT_CAUSE not in warning
