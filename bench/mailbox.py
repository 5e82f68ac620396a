"""Measure the mail trigger on a large mailbox and through outages. Fails if a mail is lost or repeated."""

import argparse
import tempfile
import time
from contextlib import contextmanager

import psutil

from harken.common.schedule import SECONDS_PER_DAY
from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot, build_mail, generate_mails

TIMEOUT_SECONDS = 900


@contextmanager
def report_duration(harken, label):
    """Print `label`, the duration of the block, and the resident's memory after it."""
    started_at = time.monotonic()
    yield
    memory_mib = psutil.Process(harken.process.pid).memory_info().rss / 2**20
    print(f"{label:44} {time.monotonic() - started_at:7.1f} s {memory_mib:6.1f} MiB", flush=True)


def index_inbox(dovecot):
    """Make Dovecot index its new files, so that later timings measure only Harken."""
    with dovecot.connect() as client:
        client.select_folder("INBOX")


def measure_large_mailbox(harken, dovecot, message_count):
    """Time the first start, two UIDVALIDITY changes and a catch-up, with `message_count` messages."""
    dovecot.write_to_maildir(
        generate_mails(message_count, "wanted-old", first_sent_at=time.time() - SECONDS_PER_DAY - 60 * message_count),
        arrived_at=time.time() - 9 * SECONDS_PER_DAY,
    )
    index_inbox(dovecot)
    with report_duration(harken, f"first start on {message_count:,}"):
        harken.start().wait_for_heartbeat("mail.personal", timeout=TIMEOUT_SECONDS)
    for subject, new_dates in ("wanted renumbered", False), ("wanted rebuilt", True):
        harken.stop()
        dovecot.deliver(build_mail(subject))
        dovecot.reset_uid_validity(new_dates=new_dates)
        index_inbox(dovecot)
        with report_duration(harken, "new UIDVALIDITY, new arrival times" if new_dates else "new UIDVALIDITY"):
            harken.start().wait_for_notice(subject, timeout=TIMEOUT_SECONDS)
    harken.stop()
    dovecot.write_to_maildir(generate_mails(message_count, "other"))
    index_inbox(dovecot)
    dovecot.deliver(build_mail("wanted last"))
    with report_duration(harken, f"catching up on {message_count:,} more"):
        harken.start().wait_for_notice("wanted last", timeout=TIMEOUT_SECONDS)
    titles = [notice["title"] for notice in harken.list_notices()]
    assert titles == ["wanted renumbered", "wanted rebuilt", "wanted last"], titles[:20]


def measure_outages(harken, dovecot, _):
    """Time the detection of, and the recovery from, a suspended server and a stopped server."""
    harken.start().wait_for_heartbeat("mail.personal")
    for outage, start_outage, end_outage in (
        ("frozen", dovecot.suspend, dovecot.resume),
        ("stopped", dovecot.stop, dovecot.start),
    ):
        with report_duration(harken, f"server {outage}, to the notice"):
            start_outage()
            harken.wait_for_heartbeat("mail.personal", "failed", TIMEOUT_SECONDS)
        with report_duration(harken, "server back, to the recovery"):
            end_outage()
            dovecot.deliver(build_mail(f"wanted {outage}"))
            harken.wait_for_notice(f"wanted {outage}", timeout=TIMEOUT_SECONDS)
            harken.wait_for_heartbeat("mail.personal")
    assert (len(harken.list_notices("message")), len(harken.list_notices("health"))) == (2, 4), harken.list_notices()


SCENARIOS = {"large": measure_large_mailbox, "outages": measure_outages}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--only", choices=list(SCENARIOS))
    arguments = parser.parse_args()
    scenarios = [SCENARIOS[arguments.only]] if arguments.only else SCENARIOS.values()
    for scenario in scenarios:
        with tempfile.TemporaryDirectory() as directory:
            harken = Harken(directory)
            dovecot = Dovecot()
            harken.configure(dovecot.table())
            harken.write_skill("post", wake={"mail": {"subject": "wanted"}}, say="{subject}")
            try:
                scenario(harken, dovecot, arguments.messages)
            finally:
                harken.stop()
                dovecot.close()


if __name__ == "__main__":
    main()
