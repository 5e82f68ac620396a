"""Measure the latency and throughput of wakes, or run a soak test with server outages.

python -m bench.wakes [--soak WAKES]
"""

import argparse
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import psutil

from bench.figures import compute_percentile, format_distribution, time_call
from harken.common.schedule import Schedule
from harken.parts.part import TICK_SECONDS
from tests.support.dovecot import build_mail
from tests.support.environment import start_environment
from tests.support.model import ErrorResponse

WAKES_PER_ROUND = 2500  # The soak test has one outage in each round.


def list_notice_times(harken, title_pattern):
    """Return the creation times of the notices whose title matches the SQL LIKE pattern `title_pattern`."""
    return [
        created_at
        for (created_at,) in harken.execute_sql(
            "SELECT created FROM notices WHERE title LIKE ? ORDER BY id", title_pattern
        )
    ]


def time_until_notice(harken, trigger, title):
    """Call `trigger()`, and return the seconds until a client sees the notice `title`."""
    started_at = time.time()
    trigger()
    while not any(notice["title"] == title for notice in harken.call("inbox", limit=5)):
        time.sleep(0.002)
    return time.time() - started_at


def add_reminder(harken, text, due):
    """Schedule the reminder `text` for the timestamp `due`."""
    harken.call("remind", text=text, schedule=vars(Schedule("UTC", due)))


def measure_speed(environment):
    """Print the latency of reminder, file and mail wakes, and the throughput of webhook and mail wakes."""
    harken = environment.harken
    reminder_delays = []
    for number in range(200):
        due = time.time() + random.uniform(0.05, 0.15)
        add_reminder(harken, f"Due {number}", due)
        time.sleep(max(0, due - time.time()))
        time_until_notice(harken, lambda: None, f"Due {number}")
        reminder_delays.append(time.time() - due)
    p99_ms = 1000 * compute_percentile(reminder_delays, 0.99)
    print(f"reminder in the inbox, p99          {p99_ms:.0f} ms after its time (target 50)")
    file_delays = [
        time_until_notice(harken, (harken.documents / f"{index}.txt").touch, f"File {index}.txt") for index in range(10)
    ]
    print(f"settled file to its notice          {format_distribution(file_delays)} s (target 0.6)")
    with environment.dovecot.connect() as watcher:
        watcher.select_folder("INBOX", readonly=True)
        watcher.idle()
        mail_delays = []
        for number in range(10):
            environment.dovecot.deliver(build_mail(str(number)))
            while not any(response[1] == b"EXISTS" for response in watcher.idle_check(5)):
                pass
            mail_delays.append(time_until_notice(harken, lambda: None, f"Mail {number}"))
        watcher.idle_done()
    print(f"mail, after the server says so      {format_distribution(mail_delays, 1000)} ms (target 100)")
    with ThreadPoolExecutor(4) as pool:
        seconds = time_call(
            lambda: list(pool.map(lambda index: harken.call("wake", name="hook", text=str(index)), range(3000)))
        )
    assert len(list_notice_times(harken, "Hook %")) == 3000
    print(f"wakes stored, from four clients     {3000 / seconds:,.0f} a second (target 500)")
    harken.stop()
    environment.dovecot.write_to_maildir([build_mail(f"away {index}") for index in range(3000)])
    harken.start().wait_until(lambda: len(list_notice_times(harken, "Mail away %")) == 3000, 300)
    notice_times = list_notice_times(harken, "Mail away %")
    mails_per_second = 3000 / (notice_times[-1] - notice_times[0])
    print(f"mail caught up                      {mails_per_second:,.0f} a second (target 200)")


def run_soak_round(environment, number):
    """Cause WAKES_PER_ROUND wakes and a mail outage. In every fifth round, the model also fails."""
    harken = environment.harken
    staging_directory = environment.harken.directory / "stage"
    staging_directory.mkdir()
    for index in range(WAKES_PER_ROUND * 3 // 10):
        (staging_directory / f"{index}.txt").touch()
    staging_directory.rename(harken.documents / f"round-{number}")
    environment.dovecot.write_to_maildir(
        [build_mail(f"soak {number} {index}") for index in range(WAKES_PER_ROUND * 3 // 10)]
    )
    if number % 4 == 3:
        environment.dovecot.stop()
    else:
        with suppress(CalledProcessError):  # Harken may not have reconnected since the previous outage.
            environment.dovecot.disconnect_user()
    environment.model.script = lambda request: ErrorResponse(503) if number % 5 == 4 else "Done."
    for index in range(WAKES_PER_ROUND * 3 // 10):
        harken.call("wake", name="hook", text=f"soak {index}")
    for index in range(WAKES_PER_ROUND // 20):
        harken.call("wake", name="think", text=f"soak {index}")
        add_reminder(harken, f"Soak {index}", time.time() + 0.5)
    if number % 4 == 3:
        environment.dovecot.start()
    environment.model.script = lambda request: "Done."
    harken.call("resume")


def run_soak(environment, wake_count):
    """Cause about `wake_count` wakes, and print the resident's idle resource use before, during and after them."""
    harken = environment.harken
    resident = psutil.Process(environment.harken.process.pid)

    def measure_idle_resources(round_count):
        harken.wait_until(
            lambda: harken.execute_sql("SELECT count(*) FROM wakes")[0][0] >= round_count * WAKES_PER_ROUND, 300
        )
        harken.wait_until(
            lambda: not harken.execute_sql("SELECT 1 FROM runs WHERE state != 'done'") and not resident.children(), 300
        )
        harken.wait_for_heartbeat("mail", timeout=120)
        time.sleep(TICK_SECONDS + 1)  # The resident trims its heap on a tick.
        return resident.memory_info().rss / 2**20, resident.num_fds(), resident.num_threads()

    readings = {"at the start": measure_idle_resources(0)}
    round_count = wake_count // WAKES_PER_ROUND
    for number in range(round_count):
        run_soak_round(environment, number)
        if number + 1 == round_count // 2:
            readings["halfway"] = measure_idle_resources(number + 1)
    readings["at the end"] = measure_idle_resources(round_count)
    for label, (memory, descriptors, threads) in readings.items():
        print(f"resident {label:<16}{memory:6.1f} MiB, {descriptors} descriptors, {threads} threads, no children")
    counts_by_trigger = dict(harken.execute_sql("SELECT trigger, count(*) FROM wakes GROUP BY 1"))
    notice_count = harken.execute_sql("SELECT count(*) FROM notices WHERE kind = 'message'")[0][0]
    stored_count = sum(counts_by_trigger.values())
    print(f"{stored_count:,} of {round_count * WAKES_PER_ROUND:,} wakes stored: {counts_by_trigger}")
    print(f"{notice_count:,} of {round_count * WAKES_PER_ROUND * 19 // 20:,} notices")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=int, metavar="WAKES")
    wake_count = parser.parse_args().soak
    with tempfile.TemporaryDirectory() as directory, start_environment(Path(directory)) as environment:
        harken = environment.harken
        environment.configure('[worker]\nidle = "3s"')
        harken.write_skill("files", wake={"files": "~/Documents/**/*.txt"}, say="File {name}")
        harken.write_skill("mails", wake={"mail": "all"}, say="Mail {subject}")
        harken.write_skill("hooks", wake={"webhook": "hook"}, say="Hook {text}")
        harken.write_skill("thinks", wake={"webhook": "think"})
        harken.wait_for_heartbeat("files")
        if wake_count:
            run_soak(environment, wake_count)
        else:
            measure_speed(environment)


if __name__ == "__main__":
    main()
