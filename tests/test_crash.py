"""The short form of bench/crash.py."""

import fcntl
import time

import pytest

from bench import crash

pytestmark = pytest.mark.e2e


def test_kills_at_commits_and_at_random_lose_nothing_and_repeat_nothing():
    with crash.start_trial(seed=1) as trial:
        trial.run_round(kill_probability=0.3, kinds=["file", "mail", "ask", "remind"])
        trial.run_round(at_random=True, kinds=["hook", "mail"])
        assert trial.find_violations() == []
        assert len(trial.kills) > 15


@pytest.mark.parametrize("mutation", ["no_notice_keys", "no_intents", "timer_commits_early"])
def test_crash_test_detects_mutated_recovery(mutation):
    assert crash.find_mutation_violations(mutation, idle_timeout=2)


def test_worker_runs_no_step_until_the_worker_lock_is_released(harken, model):
    with (harken.home.data / "worker.lock").open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        harken.write_skill("job", wake={"webhook": "go"})
        harken.start().run_cli("wake", "go")
        time.sleep(4)
        assert not model.requests
    assert [run["state"] for run in harken.wait_for_runs()] == ["done"]
