"""Kill the resident and the worker at every commit and at random times. Fails on any loss or repeat.

Each round submits a file, a mail, a webhook call, a request and a reminder, beside a timer that fires every second.
For each the scripted model makes every kind of effect. One round in four kills on both sides of each kind of
commit, the others at random times. The seed fixes the choices, though not the machine's timing.
"""

import argparse
import json
import logging
import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count, cycle, groupby, pairwise
from pathlib import Path

import psutil

from bench import fault_injection
from harken.common.errors import HarkenError
from harken.common.home import write_atomically
from harken.common.schedule import Schedule
from harken.rpc.client import NotRunningError
from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot, build_mail
from tests.support.fork_server import start_fork_server
from tests.support.model import ScriptedModel, call, call_operation
from tests.support.smtp import Smtp
from tests.support.waiting import wait_until

INPUT_KINDS = ("file", "mail", "hook", "ask", "remind")
MAX_RANDOM_KILLS_PER_ROUND = 25
TIMEOUT_SECONDS = 60  # After this long without a kill or a notice, a missing effect counts as lost.
# Files are written where routines watch, and must not wake them. Moving one needs an approval.
CONFIG = """
[files]
write = ["~/Documents"]
[budget]
steps = 1000
[[gate.allow]]
operation = ["write_file", "edit_file", "send_mail"]
target = ["~/Documents", "friend@example.com"]
"""


def build_calls(item):
    """Return one call with each kind of side effect. Their arguments name `item`, such as "mail 3"."""
    return [
        call("notify", title=f"told {item}", body="x"),
        call("schedule", when="in 1 second", text=f"due {item}"),
        call("remember", text=f"fact {item}"),
        call_operation("write_file", path=f"~/Documents/made {item}.txt", content="written\n"),
        call_operation("edit_file", path=f"~/Documents/made {item}.txt", old="", new="appended\n"),
        call_operation("move_file", path=f"~/Documents/made {item}.txt", to=f"~/Documents/moved {item}.txt"),
        call_operation("send_mail", to="friend@example.com", subject=f"sent {item}", body="x"),
        call_operation("run_shell", command=f"echo ran {item} >> log"),
    ]


def parse_items(prompt):
    """Return the items in `prompt`. An input spells its item as "mail3", and an effect as "mail 3"."""
    matches = re.findall(r"\b(ask)(\d+)$", prompt) or re.findall(r"\b(file|mail|hook)(\d+)\b", prompt)
    return [f"{kind} {number}" for kind, number in dict.fromkeys(matches)]


def choose_response(request):
    """Return the next call for the items of the run. As with a real model, a repeated call gets a new id."""
    prompt = next(message["content"] for message in request.messages if message["role"] == "user")
    calls = [tool_call for item in parse_items(prompt) for tool_call in build_calls(item)]
    step = sum(message["role"] == "assistant" for message in request.messages)
    return calls[step] if step < len(calls) else "Done."


class Trial:
    """Submit inputs to a daemon while it is being killed, and check that each has its effects exactly once."""

    def __init__(self, harken, dovecot, smtp, fork_server, seed, idle_timeout):
        self.harken = harken
        self.dovecot = dovecot
        self.smtp = smtp
        self.fork_server = fork_server
        self.seed = seed
        self.idle_timeout = idle_timeout
        self.rng = random.Random(seed)
        self.round_number = 0
        self.item_numbers = count(1)
        self.items = []  # The inputs that Harken must act on.
        self.unconfirmed_items = []  # Their connection broke, so each was stored either completely or not at all.
        self.targeted_round_counts = Counter()  # By boundary.
        self.spawn_lock = threading.Lock()  # Until its pid is known, a new resident would be mistaken for a worker.
        self.retry_count = 0
        self.unknown_outcome_count = 0

    @property
    def kills(self):
        """The kills so far, each with its `programs` and its `boundary`."""
        return [json.loads(line) for line in (self.harken.directory / "kills").read_text().splitlines()]

    @property
    def reached_boundaries(self):
        """The names of the commit boundaries that any round has reached."""
        return {path.name.split(" ", 1)[1] for path in (self.harken.directory / "reached").iterdir()}

    def write_plan(self, kill_probability=0, boundary_filter=""):
        """Schedule a kill, with `kill_probability`, at each boundary whose name contains `boundary_filter`."""
        plan = {
            "seed": self.seed,
            "round": self.round_number,
            "kill_probability": kill_probability,
            "boundary_filter": boundary_filter,
        }
        write_atomically(self.harken.directory / "plan", json.dumps(plan).encode())

    def call(self, method, **params):
        """Call the RPC `method`, restarting the resident whenever it is dead, as a service manager would.

        Raise NotRunningError if the connection breaks while an input is submitted, because a retry could repeat it.
        """
        while True:
            if not self.harken.is_running:
                assert not self.harken.process or self.harken.process.poll() in (0, -9), self.harken.log[-3000:]
                with self.spawn_lock:
                    self.harken.spawn()
            try:
                return self.harken.call(method, **params)
            except NotRunningError as error:
                if "any more" in error.cause and method in ("wake", "ask", "remind"):
                    raise
                time.sleep(0.02)

    def start(self, kill_probability):
        """Start the daemon for the first time, and wait until the file and mail triggers have scanned their sources."""

        def is_watching():
            details = [heartbeat["detail"] for heartbeat in self.call("status")["heartbeats"]]
            return sum(detail.startswith("Watching") for detail in details) == 2

        self.write_plan(kill_probability)
        wait_until(is_watching, TIMEOUT_SECONDS, lambda: self.harken.log)

    def stop(self):
        """Send SIGTERM to the resident, and wait until it has exited."""
        if self.harken.is_running:
            with suppress(ProcessLookupError):
                os.kill(self.harken.process.pid, signal.SIGTERM)
        wait_until(lambda: not self.harken.is_running)

    def submit_input(self, kind):
        """Submit a new input of `kind`. Return False if it is unknown whether Harken stored it."""
        if kind not in ("file", "mail"):  # Files and mail also arrive while the daemon is down.
            self.call("status")
        number = next(self.item_numbers)
        item = f"{kind} {number}"
        input_text = f"{kind}{number}"
        try:
            if kind == "file":
                (self.harken.documents / f"{input_text}.txt").write_text("x")
            elif kind == "mail":
                self.dovecot.deliver(build_mail(input_text))
            elif kind == "hook":
                self.call("wake", name="go", text=input_text)
            elif kind == "ask":
                self.call("ask", text=input_text)
            else:
                self.call("remind", schedule=vars(Schedule("UTC", time.time() + 0.5)), text=f"due {item}")
        except NotRunningError:
            self.unconfirmed_items.append(item)
            return False
        self.items.append(item)
        return True

    def kill_at_random(self, stop_event, max_kill_count):
        """Kill the resident, the worker or both at random times, until `stop_event` or `max_kill_count` attempts."""
        rng = random.Random(f"{self.seed} {self.round_number}")
        for _ in range(max_kill_count):
            if stop_event.wait(rng.uniform(0, 0.4)):
                return
            selected_programs = rng.choice([{"resident"}, {"worker"}, {"resident", "worker"}])
            processes = {}
            with self.spawn_lock, suppress(psutil.NoSuchProcess):
                for process in [child for parent in self.fork_server.children() for child in parent.children()]:
                    processes["resident" if process.pid == self.harken.process.pid else "worker"] = process
            targets = {program: processes[program] for program in sorted(selected_programs & processes.keys())}
            fault_injection.kill_processes(self.harken.directory, targets, "random")

    def run_round(self, *, kill_probability=1, boundary_filter="", at_random=False, kinds=INPUT_KINDS):
        """Submit one input of each of `kinds`, and return whether their work finished before the timeout.

        Kills occur at random times if `at_random`, and otherwise at boundaries, as `write_plan` describes.
        """
        self.round_number += 1
        self.write_plan(0 if at_random else kill_probability, boundary_filter)
        stop_event = threading.Event()
        max_kill_count = MAX_RANDOM_KILLS_PER_ROUND if at_random else 0
        kill_thread = threading.Thread(target=self.kill_at_random, args=(stop_event, max_kill_count))
        kill_thread.start()
        try:
            for kind in self.rng.sample(kinds, len(kinds)):
                for _ in range(4):
                    if self.submit_input(kind):
                        break
            return self.wait_until_finished()
        finally:
            stop_event.set()
            kill_thread.join()

    def target_missed_boundaries(self):
        """Run one round for each reached boundary that has had no kill, at most twice for any boundary."""
        for boundary in sorted(self.reached_boundaries):
            has_kill = any(kill["boundary"] == boundary for kill in self.kills)
            if not has_kill and self.targeted_round_counts[boundary] < 2:
                self.targeted_round_counts[boundary] += 1
                self.run_round(boundary_filter=boundary, kinds=["ask", "hook"])

    def wait_until_finished(self):
        """Grant approvals and retry runs that were set aside until all work is done. Return False on a timeout."""
        progress = None
        deadline = 0
        while True:
            runs = self.call("runs", limit=100_000)
            reminders = self.call("reminders", limit=100_000)
            notices = [notice for notice in self.call("inbox", limit=100_000) if notice["title"] != "tick"]
            with suppress(HarkenError):  # An earlier attempt at the same call succeeded.
                for notice in notices:
                    if notice["kind"] == "approval" and notice["open"]:
                        self.call("approve", id=notice["id"])
                for run in runs:
                    if "set aside" in (run["answer"] or ""):
                        self.call("retry", id=run["id"])
                        self.retry_count += 1
            titles = {notice["title"] for notice in notices}
            is_idle = not reminders and all(run["state"] == "done" for run in runs)
            if is_idle and all(title in titles for item in self.items for title in list_expected_titles(item)):
                return True
            previous_progress = progress
            progress = (len(notices), len(self.kills), is_idle)
            if progress != previous_progress:
                deadline = time.monotonic() + (self.idle_timeout if is_idle else TIMEOUT_SECONDS)
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)

    def find_violations(self):
        """Disable kills, let the daemon finish, stop it, and return a message for each loss, repeat or other defect."""
        self.write_plan()
        self.wait_until_finished()
        with suppress(AssertionError):
            wait_until(lambda: self.call("status")["state"] == "ok", self.idle_timeout)
        heartbeats = self.call("status")["heartbeats"]
        violations = [f"unhealthy: {heartbeat}" for heartbeat in heartbeats if heartbeat["state"] != "ok"]
        self.stop()
        wait_until(lambda: not self.fork_server.children())
        self.items += self._list_stored_unconfirmed_items()
        run_items = [item for item in self.items if not item.startswith("remind")]
        rows = self.harken.execute_sql("SELECT title FROM notices WHERE kind = 'message'")
        title_counts = Counter(title for (title,) in rows)
        violations += self._check_notices(title_counts)
        violations += self._check_memories(run_items)
        violations += self._check_timer(title_counts["tick"])
        violations += self._check_files(run_items)
        violations += self._check_unrepeatable_effects(run_items)
        violations += self._check_runs()
        violations += self._check_databases()
        return violations + [f"traceback: {text[:1500]}" for text in self.harken.log.split("Traceback")[1:2]]

    def _list_stored_unconfirmed_items(self):
        texts = {text for (text,) in self.harken.execute_sql("SELECT text FROM wakes UNION SELECT text FROM jobs")}
        texts |= {text.split()[-1] for text in texts if text}
        return [item for item in self.unconfirmed_items if {item.replace(" ", ""), f"due {item}"} & texts]

    def _check_notices(self, title_counts):
        expected = Counter(title for item in self.items for title in list_expected_titles(item))
        actual = {title: total for title, total in title_counts.items() if re.match("told|due|saw", title)}
        repeated_replies = [title for title, total in title_counts.items() if title.startswith("Re:") and total > 1]
        return compare_counts("notice", expected, actual) + [f"repeated: notice {title}" for title in repeated_replies]

    def _check_memories(self, items):
        database = self.harken.home.memory
        query = "SELECT text FROM memories WHERE text LIKE 'fact %'"
        rows = self.harken.execute_sql(query, database=database) if database.exists() else []
        return compare_counts("memory", Counter(f"fact {item}" for item in items), [text for (text,) in rows])

    def _check_timer(self, notice_count):
        """Check that each second has its own wake and notice, or is counted as missed by a later wake."""
        rows = self.harken.execute_sql("SELECT facts FROM wakes WHERE key LIKE 'clock:%' ORDER BY id")
        ticks = [json.loads(payload) for (payload,) in rows]
        ((schedule, due),) = self.harken.execute_sql("SELECT schedule, due FROM jobs WHERE routine = 'clock'")
        timeline = [{"due": json.loads(schedule)["start"] - 1}, *ticks, {"due": due, "missed": 0}]
        gaps = [round(tick["due"] - previous["due"]) - 1 - tick["missed"] for previous, tick in pairwise(timeline)]
        violations = [f"{'lost' if gap > 0 else 'repeated'}: {abs(gap)} of the timer's times" for gap in gaps if gap]
        return violations + compare_counts("notice", Counter(tick=len(ticks)), Counter(tick=notice_count))

    def _check_files(self, items):
        contents = {path.name: path.read_text() for path in self.harken.documents.iterdir()}
        actual = [f"{name}: {' '.join(text.split())}" for name, text in contents.items() if text != "x"]
        expected = Counter(f"moved {item}.txt: written appended" for item in items)
        return compare_counts("file", expected, actual)

    def _check_unrepeatable_effects(self, items):
        """Check that each mail and command occurred once, or at most once with one question to the owner."""
        actual = Counter(str(message["Subject"]) for _, message in self.smtp.sent)
        actual.update(line for log in self.harken.home.work.glob("*/log") for line in log.read_text().splitlines())
        rows = self.harken.execute_sql(
            """SELECT call, run, json_extract(data, '$.status') FROM steps WHERE kind = 'result' AND call IN
                   (SELECT call FROM steps WHERE kind = 'intent' AND NOT json_extract(data, '$.repeatable'))
               ORDER BY run, id"""
        )
        expected_questions = Counter()
        for run_id, results in groupby(rows, lambda row: row[1]):
            ((prompt,),) = self.harken.execute_sql(
                "SELECT json_extract(data, '$.text') FROM steps WHERE run = ? ORDER BY id LIMIT 1", run_id
            )
            names = [f"{verb} {item}" for item in parse_items(prompt) for verb in ("sent", "ran")]
            for name, (call_key, _, status) in zip(names, results, strict=False):
                if status == "unknown":
                    expected_questions[f"unknown:{call_key}"] += 1
                    actual[name] = max(actual[name], 1)
        self.unknown_outcome_count = len(expected_questions)
        question_rows = self.harken.execute_sql("SELECT key FROM notices WHERE kind = 'question' AND open")
        violations = compare_counts("question", expected_questions, [key for (key,) in question_rows])
        expected = Counter(f"{verb} {item}" for item in items for verb in ("sent", "ran"))
        return violations + compare_counts("effect", expected, actual)

    def _check_runs(self):
        rows = self.harken.execute_sql("SELECT id, state, answer FROM runs WHERE state != 'done'")
        violations = [f"unfinished: run {row}" for row in rows]
        query = "SELECT data FROM steps WHERE kind = 'result' AND data ->> 'status' NOT IN ('ok', 'unknown')"
        violations += [f"failed: {data}" for (data,) in self.harken.execute_sql(query)]
        query = "SELECT call FROM steps WHERE kind = 'result' GROUP BY run, call HAVING count(*) > 1"
        return violations + [f"repeated: result of {call_key}" for (call_key,) in self.harken.execute_sql(query)]

    def _check_databases(self):
        violations = []
        for database in self.harken.home.store, self.harken.home.memory:
            rows = self.harken.execute_sql("PRAGMA integrity_check", database=database)
            rows += self.harken.execute_sql("PRAGMA foreign_key_check", database=database)
            if rows != [("ok",)]:
                violations.append(f"damaged: {database.name}: {rows}")
        return violations


def list_expected_titles(item):
    """Return the titles of the notices that `item` must cause."""
    kind, number = item.split()
    titles = [f"due {item}"]
    if kind != "remind":
        titles.append(f"told {item}")
    if kind == "file":
        titles.append(f"saw {kind}{number}.txt")
    elif kind == "mail":
        titles.append(f"saw {kind}{number}")
    return titles


def compare_counts(label, expected, actual):
    """Return a violation for each name that occurs less or more often in `actual` than in the Counter `expected`."""
    actual_counts = Counter(actual)
    losses = [f"lost: {label} {name}" for name in expected - actual_counts]
    repeats = [f"repeated: {label} {name}" for name in actual_counts - expected]
    return losses + repeats


def kill_descendants(parent):
    """SIGKILL all descendants of the process `parent`."""
    for process in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def start_trial(seed, mutation=None, idle_timeout=TIMEOUT_SECONDS, kill_probability=0):
    """Yield a started Trial with its own servers, optionally with the fault_injection `mutation` applied.

    `kill_probability` applies to each boundary of the first start.

    A missing notice counts as lost after `idle_timeout` seconds with no run or reminder pending. While one is pending
    TIMEOUT_SECONDS applies, so a slow machine cannot end a round before its kill.
    """
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crash-", dir="/tmp")))
        model = stack.enter_context(closing(ScriptedModel()))
        dovecot = stack.enter_context(closing(Dovecot()))
        smtp = stack.enter_context(closing(Smtp(dovecot)))
        model.script = choose_response
        harken = Harken(directory, model)
        harken.configure(CONFIG + smtp.table())
        harken.write_skill("work", wake=[{"files": "~/Documents/*.txt"}, {"mail": "all"}, {"webhook": "go"}])
        harken.write_skill("files", wake={"files": "~/Documents/*.txt"}, say="saw {name}")
        harken.write_skill("post", wake={"mail": "all"}, say="saw {subject}")
        harken.write_skill("clock", wake={"every": "1s"}, say="tick")
        (directory / "reached").mkdir()
        (directory / "kills").touch()
        arguments = [directory, mutation] if mutation else [directory]
        server_process, harken.fork_server = stack.enter_context(
            start_fork_server(*arguments, module=fault_injection.__name__)
        )
        fork_server = psutil.Process(server_process.pid)
        stack.callback(kill_descendants, fork_server)
        trial = Trial(harken, dovecot, smtp, fork_server, seed, idle_timeout)
        trial.start(kill_probability)
        yield trial


# For each mutation: the boundary that exposes it, the input kinds to submit, and the prefix of the expected violation.
MUTATION_SCENARIOS = {
    "no_recovery": ("worker after Worker._claim_run", ["hook"], "unfinished: run"),
    "no_notice_keys": ("worker after _add_notice", ["hook"], "repeated: notice told"),
    "no_job_keys": ("worker after add_job", ["hook"], "repeated: notice due"),
    "no_intents": ("worker before Transcript.add_result, send_mail", ["hook"], "repeated: effect sent"),
    "no_records": ("worker before Transcript.add_result, edit_file", ["hook"], "repeated: file"),
    "timer_commits_early": ("resident after Timer._fire_job", ["remind"], "lost: "),
    "mail_commits_late": ("resident after WatchedFolder._process_batch", ["mail"], "repeated: notice saw mail"),
    "no_file_catch_up": ("resident before FileWatcher._store_changes", ["file"], "lost: notice saw file"),
}


def find_mutation_violations(mutation, seed=1, idle_timeout=10):
    """Run the scenario of `mutation`, and return the violations of the kind that it should cause."""
    boundary_filter, kinds, expected_prefix = MUTATION_SCENARIOS[mutation]
    with start_trial(seed, mutation, idle_timeout) as trial:
        trial.run_round(boundary_filter=boundary_filter, kinds=kinds)
        assert trial.kills, f"No commit boundary matches {boundary_filter!r}"
        return [violation for violation in trial.find_violations() if violation.startswith(expected_prefix)]


def print_summary(trial, violations):
    """Print the statistics of the finished `trial`, the boundaries that had no kill, and `violations`."""
    kills = trial.kills
    kills_by_boundary = Counter(kill["boundary"] for kill in kills)
    kills_by_programs = Counter(kill["programs"] for kill in kills)
    counts = {"kills": len(kills)}
    for programs, kill_count in sorted(kills_by_programs.items()):
        counts[f"  of the {programs}"] = kill_count
    counts["  at random moments"] = kills_by_boundary.pop("random", 0)
    counts["kinds of boundary reached"] = len(trial.reached_boundaries)
    counts["  with a kill"] = len(kills_by_boundary)
    counts["files, mails, calls and reminders"] = len(trial.items)
    for table in ("wakes", "runs", "notices"):
        counts[table] = trial.harken.execute_sql(f"SELECT count(*) FROM {table}")[0][0]
    counts["outcomes put to the owner as unknown"] = trial.unknown_outcome_count
    counts["runs set aside and retried"] = trial.retry_count
    counts["faults"] = len(violations)
    for label, number in counts.items():
        print(f"{label:36}{number:6,}")
    for boundary in sorted(trial.reached_boundaries - kills_by_boundary.keys()):
        print(f"no kill: {boundary}")
    for violation in violations:
        print(violation)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=500, help="go on until there have been more than this")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mutations", action="store_true", help="break the recovery in several ways instead")
    arguments = parser.parse_args()
    logging.getLogger("mail.log").setLevel(logging.CRITICAL)  # The SMTP server logs an error for each killed client.
    if arguments.mutations:
        has_undetected_mutation = False
        for mutation in MUTATION_SCENARIOS:
            violations = find_mutation_violations(mutation, arguments.seed)
            print(f"{mutation:22} {violations[0] if violations else 'NOT CAUGHT'}", flush=True)
            if not violations:
                has_undetected_mutation = True
        sys.exit(has_undetected_mutation)
    with start_trial(arguments.seed, kill_probability=1) as trial:
        at_random = cycle([False, True, True, True])
        while len(trial.kills) <= arguments.kills and trial.run_round(at_random=next(at_random)):
            for _ in range(2):  # The second stop reaches the boundary that follows the one that ended the first.
                trial.call("status")
                trial.stop()
            trial.target_missed_boundaries()
            print(f"{len(trial.kills)} kills", flush=True)
        violations = trial.find_violations()
        print_summary(trial, violations)
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
