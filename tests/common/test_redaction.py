import base64

import pytest

from harken.common.redaction import REDACTED, redact_text
from tests.support.dovecot import build_mail
from tests.support.model import ErrorResponse, call, call_operation

PASSWORD = 'correct "horse" battery'
KEY = "zq7-model-key-5512"
TOKEN = "ghp_" + "aB3" * 12


@pytest.mark.parametrize(
    "secret",
    [
        TOKEN,
        "sk-ant-" + "aB3-" * 12,
        "AKIA" + "A7" * 8,
        "sk-or-v1-" + "0f" * 32,
        "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_credential_format_is_redacted(secret):
    assert redact_text(f"key={secret} and more") == f"key={REDACTED} and more"


def test_ordinary_text_is_unchanged_and_url_password_is_redacted():
    text = "https://example.org:8080/a@b task-Of-2027-with-a-very-long-and-hyphenated-name ASIA mailto:a@b.org"
    assert redact_text(text) == text
    assert redact_text("imap://me:hunter2@host/") == f"imap://me:{REDACTED}@host/"


def test_no_secret_is_stored_logged_or_sent_to_the_model(harken, model, dovecot):
    harken.configure(dovecot.table())
    harken.env["HARKEN_SECRET_MODEL"] = KEY
    harken.run_cli("secret", "set", "mail.work", "--file", stdin=PASSWORD)
    text = f"Keep {PASSWORD}, {KEY}, {base64.b64encode(KEY.encode()).decode()} and {TOKEN} safe."
    (harken.documents / "a.txt").write_text(text)
    harken.start().write_skill("reader", wake={"mail": "all"})
    harken.wait_for_heartbeat("mail")
    model.queue_responses(
        call("read_file", path="~/Documents/a.txt"),
        call_operation("run_shell", command=f"cat {harken.documents}/a.txt"),
        call("remember", text=f"The key is {KEY}"),
        call("notify", title=KEY, body=PASSWORD),
    )
    harken.ask(text)
    dovecot.deliver(build_mail(f"About {TOKEN} and {KEY}", text))
    harken.wait_for_runs(2)
    harken.run_cli("remind", "in 1 hour", text)
    harken.run_cli("memory", "add", text)
    model.script = lambda _: ErrorResponse(401, f"{KEY} is wrong")
    harken.ask("Again")
    harken.stop()
    assert sum(f"Keep {REDACTED}" in request.raw for request in model.requests) > 4
    contents = {
        path.name: path.read_bytes()
        for path in harken.home.root.rglob("*")
        if path.is_file() and path.parent != harken.home.secrets
    }
    contents["requests"] = "".join(request.raw for request in model.requests).encode()
    contents["output"] = harken.log.encode()
    secrets = ("horse", KEY, TOKEN)
    leaks = [(name, secret) for name, content in contents.items() for secret in secrets if secret.encode() in content]
    assert leaks == []


def test_write_file_does_not_replace_a_secret_with_the_placeholder(harken, model):
    path = harken.documents / "Harken/settings.txt"
    path.parent.mkdir()
    path.write_text(f"token = {TOKEN}")
    model.queue_responses(
        call_operation("write_file", path=str(path), content=f"token = {REDACTED}\nx = 1"),
        lambda request: request.results[0],
    )
    answer = harken.start().ask("go")["answer"]
    assert answer.startswith("failed")
    assert REDACTED in answer
    assert "edit_file" in answer
    assert TOKEN in path.read_text()
