"""`harken setup`, with flags and on a terminal."""

import json
import os
import pty
import re
import select
import subprocess
import time
from contextlib import closing

from harken.cli.setup import fetch_model_names
from harken.config import loader
from tests.support.chats import Telegram
from tests.support.daemon import COMMAND
from tests.support.dovecot import USER


class Terminal:
    """A `harken` process with `arguments` on a pseudo-terminal."""

    def __init__(self, harken, *arguments):
        self._master_fd, terminal_fd = pty.openpty()
        self.process = subprocess.Popen(
            [COMMAND, *arguments],
            env=harken.env,
            stdin=terminal_fd,
            stdout=terminal_fd,
            stderr=terminal_fd,
            start_new_session=True,
        )
        self.unread_output = ""

    def wait_for_output(self, pattern, answer=None):
        """Consume output up to a match of `pattern`, type any `answer`, and return the match."""
        deadline = time.monotonic() + 30
        while not (match := re.search(pattern, self.unread_output)):
            readable_fds, _, _ = select.select([self._master_fd], [], [], max(0, deadline - time.monotonic()))
            assert readable_fds, self.unread_output
            self.unread_output += os.read(self._master_fd, 4096).decode(errors="replace")
        self.unread_output = self.unread_output[match.end() :]
        if answer is not None:
            os.write(self._master_fd, f"{answer}\n".encode())
        return match


def test_flags_configure_mail_account_routine_and_surface(harken, dovecot, smtp):
    del harken.env["HARKEN_SECRET_MAIL_PERSONAL"]
    account = loader.parse_config(smtp.table()).mail["personal"]
    flags = ["--mail", USER, "--imap", f"localhost:{account.port}", "--smtp", f"localhost:{smtp.port}"]
    flags += ["--ca-file", account.ca_file, "--file-secrets"]
    assert "Authentication failed" in harken.run_cli("setup", *flags, stdin="wrong", exit_code=1).stderr
    assert not loader.load_config(harken.home).mail
    assert not harken.home.secrets.exists()
    harken.run_cli("setup", *flags, "--routine", "inbox-triage", "--reach", "email", stdin="pw")
    harken.start().wait_for_heartbeat("mail.personal")
    assert [(row["name"], row["state"]) for row in harken.run_cli_json("routines")] == [("inbox-triage", "active")]
    harken.run_cli("remind", "in 1 second", "stretch")
    assert harken.wait_until(lambda: smtp.sent)[0][1]["Subject"] == "stretch"


def test_guided_setup_skips_steps_and_pairs_telegram_by_code(harken):
    with closing(Telegram()) as telegram:
        harken.env |= telegram.env
        harken.configure(telegram.table.replace(str(Telegram.OWNER), "1"))
        terminal = Terminal(harken, "setup")
        terminal.wait_for_output("mailbox to watch: ", "")
        terminal.wait_for_output(r"morning-briefing(?s:.*)switched on\? .*\) ", "")
        terminal.wait_for_output(r"reach you\? .*\) ", "telegram")
        code = terminal.wait_for_output(r"send the bot: (\w+)\s")[1]
        telegram.post_user_message("let me in", is_stranger=True)
        telegram.post_user_message(f"/start {code}")
        terminal.wait_for_output(r"Install the service.*\] ", "n")
        assert terminal.process.wait(30) == 0
    assert loader.load_config(harken.home).telegram.owner == Telegram.OWNER
    assert not telegram.updates


def test_failed_step_can_be_retried(harken):
    terminal = Terminal(harken, "setup")
    terminal.wait_for_output("mailbox to watch: ", "me at example")
    terminal.wait_for_output(r"not a mail address(?s:.*)again\? .*\] ", "y")
    terminal.wait_for_output("mailbox to watch: ", "")
    terminal.wait_for_output(r"switched on\? .*\) ", "inbox-triage")
    terminal.wait_for_output(r"no mailbox to watch yet(?s:.*)reach you\? .*\) ", "")
    terminal.wait_for_output(r"Install the service.*\] ", "n")
    assert terminal.process.wait(30) == 0


def test_fetch_model_names_omits_embedding_models(site):
    assert fetch_model_names(f"{site.url}/v1") == []
    site.pages["/v1/models"] = json.dumps({"data": [{"id": "qwen3:8b"}, {"id": "nomic-embed-text"}]})
    assert fetch_model_names(f"{site.url}/v1") == ["qwen3:8b"]


def test_bash_completes_a_command(harken):
    script = harken.run_cli("completion", "bash").stdout
    script += "\nCOMP_WORDS=(harken rem); COMP_CWORD=1; _shtab_harken; echo ${COMPREPLY[@]}"
    process = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert process.stdout.split() == ["remind", "reminders"]
