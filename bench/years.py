"""Time every command and pane on a new home and with ten years of data. Needs about five minutes and 2 GB of disk."""

import asyncio
import json
import os
import pty
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import closing

from bench.figures import time_call
from tests.support import day
from tests.support.daemon import COMMAND, Harken
from tests.support.dashboard import open_dashboard, press_and_wait
from tests.support.model import ScriptedModel

COMMANDS = [
    "--version",
    "status",
    "inbox",
    "inbox --open",
    "runs",
    "why 4",
    "why --file ~/Documents/water-bill.txt",
    "usage",
    "routines",
    "reminders",
    "grants",
    "triage",
    "held",
    "preferences",
    "wake backup",
    "stop",
    "resume",
    "undo 3 --dry-run",
    "skills list",
    "skills search invoice",
    "memory list",
    "memory search walnuts",
    "ask hi",
    "remind tomorrow rent",
]
PANES = {
    "Inbox": "2",
    "Inbox, last row": "end",
    "Routines": "3",
    "Runs": "4",
    "Runs, last row": "end",
    "Memory": "5",
    "Health": "6",
    "Today": "1",
}
HISTORY_SECONDS = 10 * 365 * 86400
_SERIES = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"


def populate_history(harken):
    """Add 1,000,000 steps, 100,000 each of runs, notices, memories and watched files, and 10,000 skills.

    1,000 of the skills are routines. The daemon is restarted, and has indexed the files on return.
    """
    rng = random.Random(1)
    vocabulary = ["".join(rng.choices("aeioubcdfghklmnprst", k=6)) for _ in range(5000)]
    lines = (json.dumps({"text": " ".join(rng.choices(vocabulary, k=12))}) for _ in range(100_000))
    harken.run_cli("memory", "import", "-", stdin="\n".join(lines))
    harken.stop()
    time_sql = f"{time.time() - HISTORY_SECONDS} + i * {HISTORY_SECONDS // 100_001}"
    id_offset = 1000  # Above the ids of the simulated day.
    for sql in (
        f"""INSERT INTO threads (id, title, routine, created)
            SELECT {id_offset} + i, 'Thread ' || i, 'routine-' || (i % 1000), {time_sql} FROM n""",
        f"""INSERT INTO runs (id, thread, trigger, routine, state, outcome, told, created, changed)
            SELECT {id_offset} + i, {id_offset} + i, 'timer', 'routine-' || (i % 1000), 'done', 'notified', 1,
                {time_sql}, {time_sql} FROM n""",
        f"""INSERT INTO wakes (trigger, thread, run, summary, text, facts, outside, created)
            SELECT 'timer', {id_offset} + i, {id_offset} + i, 'Due', 'Due', '{{}}', 0, {time_sql} FROM n""",
        f"""INSERT INTO notices (thread, run, kind, title, body, data, open, created)
            SELECT {id_offset} + i, {id_offset} + i, 'message', 'Notice ' || i, hex(randomblob(99)), '{{}}', i % 2,
                {time_sql} FROM n""",
        f"""INSERT INTO steps (run, kind, data, created)
            SELECT {id_offset} + i, 'prompt', json_object('text', hex(randomblob(200))), {time_sql}
            FROM n, json_each('[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]')""",
    ):
        harken.execute_sql(f"{_SERIES.format(100_000)} {sql}")
    for number in range(9000):
        harken.write_skill(f"skill-{number}", description=" ".join(rng.choices(vocabulary, k=20)))
    for number in range(999):
        harken.write_skill(f"routine-{number}", wake={"cron": f"{number % 60} 3 29 2 *"})
    for number in range(100_000):
        directory = harken.user_directory / "Archive" / str(number // 500)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{number}.pdf").touch()
    harken.write_skill("routine-999", wake={"files": "~/Archive/**/*.pdf"}, say="New: {name}")
    harken.configure('[retention]\nsteps = "4000d"')
    harken.spawn()
    while harken.execute_sql("SELECT count(*) FROM files")[0][0] < 100_000:
        time.sleep(1)
    time.sleep(10)


def measure_first_frame(harken):
    """Return the seconds from starting the dashboard on a pseudo-terminal until it draws its first frame."""
    controller_fd, terminal_fd = pty.openpty()
    started_at = time.perf_counter()
    output = b""
    env = harken.env | {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
    with subprocess.Popen([COMMAND], env=env, stdin=terminal_fd, stdout=terminal_fd, stderr=terminal_fd) as dashboard:
        while b"Needs you" not in output:
            output += os.read(controller_fd, 1 << 16)
        seconds = time.perf_counter() - started_at
        dashboard.kill()
    return seconds


async def measure_panes(harken):
    """Return the seconds that each key in PANES takes to load its pane, by label."""
    async with open_dashboard(harken, (160, 48)) as pilot:
        durations = {}
        for name, key in PANES.items():
            started_at = time.perf_counter()
            await press_and_wait(pilot, key)
            durations[f"pane {name}"] = time.perf_counter() - started_at
        return durations


def measure_interfaces(harken):
    """Return the seconds that each command, the dashboard's first frame and each pane take, by label."""
    harken.model.queue_responses("Hello.")
    durations = {}
    for command in COMMANDS:
        samples = [time_call(harken.run_cli, *command.split(), exit_code=None) for _ in range(3)]
        durations[f"`{command}`"] = statistics.median(samples)
    durations["first frame"] = statistics.median(measure_first_frame(harken) for _ in range(3))
    return durations | asyncio.run(measure_panes(harken))


def main():
    with tempfile.TemporaryDirectory() as directory, closing(ScriptedModel()) as model:
        harken = Harken(directory, model)
        try:
            day.simulate_day(harken)
            initial_durations = measure_interfaces(harken)
            populate_history(harken)
            final_durations = measure_interfaces(harken)
            harken.stop()
            final_durations["start to ready"] = time_call(harken.start)
        finally:
            harken.stop()
    print("| seconds | new home | ten years |\n|---|---|---|")
    for name, seconds in final_durations.items():
        initial_text = f"{initial_durations[name]:.2f}" if name in initial_durations else ""
        print(f"| {name} | {initial_text} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
