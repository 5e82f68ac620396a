"""A fork server for the crash test, whose resident and worker can be killed before or after any commit.

Kills and mutations are monkeypatched in, because the product has no test hooks.
"""

import asyncio
import json
import os
import random
import sys
import time
import traceback
import uuid
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

import psutil

from harken.agent.transcript import Transcript
from harken.gate.gate import Gate
from harken.operations.recorders import EffectRecorder
from harken.resident import worker_supervisor
from harken.store import file_index, jobs, mail_cursors, notices, run_lifecycle, steps, wakes
from harken.store.journal import Journal
from harken.store.step_types import DecisionStep, IntentStep, ResultStep
from harken_memory.database import Sql
from tests.support import fork_server

# A commit is named after its innermost caller whose qualified name has none of these prefixes.
TRANSACTION_HELPER_PREFIXES = ("Sql.", "Database.write", "Journal.", "Intake.write_transaction")
RESIDENT_PID_VARIABLE = "CRASH_TEST_RESIDENT_PID"

current_operation = ContextVar("current_operation", default="")  # The operation that this task is performing.
appended_steps = ContextVar("appended_steps", default=())  # The labels of the steps in this task's open transaction.
operations_by_call_key = {}  # The calls that have no result yet.


def patch(target, name):
    """Return a decorator that replaces `target.name` with a function whose first argument is the original."""

    def install_wrapper(function):
        original = getattr(target, name)
        setattr(target, name, lambda *args, **kwargs: function(original, *args, **kwargs))

    return install_wrapper


def kill_processes(directory, processes, boundary):
    """SIGKILL the live `processes`, which are keyed by program name, and log one kill at `boundary` in `directory`."""
    live_processes = {}
    for name, process in processes.items():
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                live_processes[name] = process
    if live_processes:
        with (directory / "kills").open("a") as log:
            log.write(json.dumps({"programs": " and ".join(live_processes), "boundary": boundary}) + "\n")
    for process in live_processes.values():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def install_commit_kills(directory, program, resident):
    """Patch this process to kill at the boundaries that the plan in `directory` selects, each once a round.

    A boundary is the point before or after a commit. Its name includes `program`, the committing function, the
    operation and the steps. In a worker, `resident` is the resident's process, which may also be killed.
    """

    def visit_boundary(boundary):
        plan = json.loads((directory / "plan").read_text())
        try:
            (directory / "reached" / f"{plan['round']} {boundary}").touch(exist_ok=False)
        except FileExistsError:
            return
        rng = random.Random(f"{plan['seed']} {plan['round']} {boundary}")
        if rng.random() < plan["kill_probability"] and plan["boundary_filter"] in boundary:
            targets = {program: psutil.Process()}
            if resident and plan["round"] > 1:
                targets = rng.choice([targets, {"resident": resident}, {"resident": resident, **targets}])
            kill_processes(directory, targets, boundary)

    @patch(Gate, "perform_call")
    def _(perform_call, gate, context, name, arguments):
        current_operation.set(name)
        operations_by_call_key[context.call_key] = name
        return perform_call(gate, context, name, arguments)

    @patch(Transcript, "add_result")
    def _(add_result, transcript, call, result):
        current_operation.set(operations_by_call_key.pop(call.key, ""))  # The call ran in another task.
        return add_result(transcript, call, result)

    @patch(steps, "append_step")
    def _(append_step, tx, run_id, step):
        if not isinstance(step, DecisionStep):  # A decision is deferred to whichever commit comes next.
            label = f"{step.kind} {step.status}" if isinstance(step, ResultStep) else step.kind
            appended_steps.set((*appended_steps.get(), label))
        return append_step(tx, run_id, step)

    @patch(Sql, "fetch_all")
    async def _(fetch_all, sql, statement, *args):
        if statement != "COMMIT":
            return await fetch_all(sql, statement, *args)
        stack = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
        callers = [code.co_qualname for code in stack if "/harken" in code.co_filename and code.co_filename != __file__]
        caller = next(name for name in callers if not name.startswith(TRANSACTION_HELPER_PREFIXES))
        commit_name = ", ".join(filter(None, [caller, current_operation.get(), *appended_steps.get()]))
        if any(step.startswith("result") for step in appended_steps.get()):
            current_operation.set("")
        appended_steps.set(())
        visit_boundary(f"{program} before {commit_name}")
        await fetch_all(sql, statement)
        visit_boundary(f"{program} after {commit_name}")


async def _split_transaction(tx):
    await tx.execute("COMMIT")
    await tx.execute("BEGIN IMMEDIATE")


def disable_run_recovery():
    """Never requeue the runs of a dead worker."""
    patch(run_lifecycle, "recover_runs")(lambda *_, **__: asyncio.sleep(0))


def remove_notice_keys():
    """Store notices without their idempotency keys."""

    @patch(notices, "add_notice")
    def _(add_notice, *args, key=None, **kwargs):
        return add_notice(*args, **kwargs)


def randomize_job_keys():
    """Give each reminder that a run sets a random idempotency key."""

    @patch(jobs, "add_job")
    def _(add_job, tx, key, *args, run_id=None, **kwargs):
        return add_job(tx, uuid.uuid4().hex if run_id else key, *args, run_id=run_id, **kwargs)


def hide_intents():
    """Hide the recorded intents from a resumed run."""

    @patch(Journal, "find_last_step")
    def _(find_last_step, journal, step_type, call_key):
        return None if step_type is IntentStep else find_last_step(journal, step_type, call_key)


def hide_effect_records():
    """Hide the record of a file's previous content from a resumed call."""
    patch(EffectRecorder, "find_recorded")(lambda *_: asyncio.sleep(0))


def commit_timer_early():
    """Advance a job's due time in a transaction before the one that stores its wake."""

    @patch(jobs, "advance_job")
    async def _(advance_job, tx, *args):
        result = await advance_job(tx, *args)
        await _split_transaction(tx)
        return result


def commit_mail_cursor_late():
    """Store wakes without their idempotency keys, and save the mail cursor in a later transaction."""

    @patch(wakes, "add_wake")
    def _(add_wake, tx, wake, *args):
        return add_wake(tx, replace(wake, key=None), *args)

    @patch(mail_cursors, "save_cursor")
    async def _(save_cursor, tx, *args):
        await _split_transaction(tx)
        await save_cursor(tx, *args)


def disable_file_catch_up():
    """Treat every file that exists at a start as already seen."""

    @patch(file_index, "ensure_index")
    async def _(ensure_index, *args):
        return replace(await ensure_index(*args), since=time.time(), is_scanned=False)


MUTATIONS = {
    "no_recovery": disable_run_recovery,
    "no_notice_keys": remove_notice_keys,
    "no_job_keys": randomize_job_keys,
    "no_intents": hide_intents,
    "no_records": hide_effect_records,
    "timer_commits_early": commit_timer_early,
    "mail_commits_late": commit_mail_cursor_late,
    "no_file_catch_up": disable_file_catch_up,
}


def main(directory, *mutations):
    """Apply the named `mutations`, and serve forks that follow the plan in `directory`."""
    fork_server.preload_modules()
    for name in mutations:
        MUTATIONS[name]()
    worker_supervisor.MAX_BACKOFF_SECONDS = 0.1  # Otherwise the restart backoff reaches 30 s.
    program, socket_path = fork_server.serve_requests()
    with suppress(psutil.NoSuchProcess):
        if program == "resident":
            os.environ[RESIDENT_PID_VARIABLE] = str(os.getpid())
        resident = psutil.Process(int(os.environ[RESIDENT_PID_VARIABLE])) if program == "worker" else None
        install_commit_kills(Path(directory), program, resident)
        fork_server.run_program(program, socket_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
