"""Signing in to Google Calendar from the command line."""

import subprocess

from tests.support.daemon import COMMAND
from tests.support.model import call_operation


def test_sign_in_stores_a_token_that_the_daemon_uses_and_never_reveals(harken, model, session):
    session.use_provider("google")
    session.radicale.put_events("a", "UID:a\nSUMMARY:Vet\nDTSTART:20400307T080000Z")
    harken.configure(session.table)
    command = [COMMAND, "secret", "login", "calendar.home", "--file", "--no-browser"]
    with subprocess.Popen(command, env=harken.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as login:
        try:
            consent_url = next(line for line in login.stdout if line.startswith("http")).strip()
            output, _ = login.communicate(session.authority.grant_consent(consent_url), timeout=30)
        finally:
            login.kill()
    assert login.returncode == 0
    model.queue_responses(call_operation("list_events", when="march 2040"))
    harken.start().run_cli("ask", "What is planned?")
    steps = str([tuple(row) for row in harken.execute_sql("SELECT data FROM steps")])
    assert "| Vet" in steps
    assert not [token for token in session.authority.issued_tokens if token in output + steps + harken.log]
