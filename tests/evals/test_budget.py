"""Evals and dry runs count in the owner's usage and stop at the daily budget."""

import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest
import yaml

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.store import MIGRATIONS_DIRECTORY
from harken.store.ledger import has_current_format, open_shared_store
from tests.support.daemon import COMMAND

USAGE_QUERY = "SELECT routine, calls, tokens FROM usage"


def write_cases(harken, case_count):
    harken.home.eval_cases.mkdir()
    cases = [{"say": f"Greet guest {index}.", "expect": {"says": "Hello"}} for index in range(case_count)]
    (harken.home.eval_cases / "greetings.yaml").write_text(yaml.safe_dump(cases))


def test_eval_without_a_daemon_stops_at_the_budget(harken, model):
    harken.configure("[budget]\ntokens = 200")
    write_cases(harken, 4)
    process = harken.run_cli("eval", exit_code=1)
    assert "200 tokens" in process.stderr
    assert [line.split()[0] for line in process.stdout.splitlines()] == ["pass", "pass"]
    assert len(model.requests) == 2
    assert harken.execute_sql(USAGE_QUERY) == [("(eval)", 2, 220)]


def test_terminated_eval_records_its_request_in_flight(harken, model):
    released = threading.Event()
    model.script = lambda request: released.wait(120) and "Hello."
    write_cases(harken, 1)
    with subprocess.Popen([COMMAND, "eval"], env=harken.env) as process:
        try:
            harken.wait_until(lambda: model.requests, 120)
        finally:
            process.terminate()
            process.wait(60)
            released.set()
    ((label, call_count, token_count),) = harken.execute_sql(USAGE_QUERY)
    assert (label, call_count) == ("(eval)", 1)
    assert token_count > 500


def test_dry_run_is_counted_and_stops_at_the_budget(harken, model):
    harken.configure("[budget]\ntokens = 100")
    harken.write_skill("greeter", wake={"webhook": "greet"})
    harken.start().run_cli("skills", "try", "greeter")
    process = harken.run_cli("skills", "try", "greeter", exit_code=None)
    assert "100 tokens" in process.stdout + process.stderr
    assert harken.execute_sql(USAGE_QUERY) == [("greeter", 1, 110)]


async def test_older_store_is_migrated_only_while_no_daemon_holds_the_lock(tmp_path):
    home = Home(tmp_path).create()
    with closing(sqlite3.connect(home.store)) as connection:
        connection.executescript(f"{min(MIGRATIONS_DIRECTORY.glob('*.sql')).read_text()}\nPRAGMA user_version = 1;")
    with home.acquire_lock(), pytest.raises(HarkenError, match=r"format 1\b"):
        async with open_shared_store(home):
            pass
    assert not has_current_format(home)
    async with open_shared_store(home):
        assert has_current_format(home)
