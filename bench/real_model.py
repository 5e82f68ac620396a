"""A first day with the embedded model and a real Dovecot, as a transcript with timings.

Needs `harken model use local` to have been run once. Takes about ten minutes on two cores.
"""

import tempfile
import time

from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot, build_mail

MEETING_MINUTES = """Tenants' meeting, 12 March.
The roof will be repaired from 7 to 11 April, and the yard is closed that week.
Each flat pays 140 euros for it by 30 April. Bicycles must leave the stairwell.
"""


def run_command(harken, *arguments):
    """Run `harken` with `arguments`, and print the command, its duration and its output."""
    started_at = time.monotonic()
    result = harken.run_cli(*arguments, exit_code=None, timeout=600)
    command_line = " ".join(map(repr, arguments))
    print(f"$ harken {command_line}  [{time.monotonic() - started_at:.1f} s]\n{result.stdout}{result.stderr}")


def trigger_notice(harken, label, action, timeout=400):
    """Call `action()`, print the next notice under `label`, wait until all runs are idle, and return the notice."""
    notice_count = len(harken.list_notices())
    started_at = time.monotonic()
    action()
    notice = harken.wait_until(lambda: harken.list_notices()[notice_count:], timeout)[0]
    print(f"({label})  [{time.monotonic() - started_at:.1f} s]")
    print(f"[{notice['id']}] {notice['title']}: {notice['body']}\n")
    harken.wait_for_runs(timeout=timeout)
    return notice


def main():
    dovecot = Dovecot()
    with tempfile.TemporaryDirectory() as directory:
        harken = Harken(directory)
        harken.use_local_model(dovecot.table())
        harken.write_skill(
            "summaries", "Read the file and send me a short summary.", wake={"files": "~/Documents/*.txt"}
        )
        harken.write_skill("post", "Tell me in one sentence who wrote and what they want.", wake={"mail": "all"})
        try:
            harken.start()
            run_command(harken, "ask", "remind me in 2 minutes to stretch")
            trigger_notice(harken, "waiting for the reminder", lambda: None)
            trigger_notice(
                harken, "minutes.txt is dropped", lambda: (harken.documents / "minutes.txt").write_text(MEETING_MINUTES)
            )
            message = build_mail(
                "Boiler", "I can come on Thursday at 14:00. The visit costs 85 euros.", "Plumber <p@example.com>"
            )
            notice = trigger_notice(harken, "a mail is delivered", lambda: dovecot.deliver(message))
            run_command(harken, "reply", notice["id"], "How much will it cost?")
            run_command(harken, "ask", "I prefer window seats on trains.")
            harken.restart()
            print("(restarted)\n")
            run_command(harken, "ask", "Which seat should I book for my train to Hamburg?")
            run_command(harken, "ask", "hi")
        finally:
            harken.stop()
            dovecot.close()


if __name__ == "__main__":
    main()
