import os
import signal
import threading

from harken.rpc.client import START_REMEDIATION
from tests.support.model import call
from tests.support.notices import assert_reported_once, list_failures, wait_for_failure, wait_for_recovery


def wait_for_worker_pid(harken):
    return harken.wait_until(lambda: harken.call("status")["worker_pid"])


def test_killed_worker_resumes_its_run_without_repeating_a_step(harken, model):
    def kill_once(request):
        if len(model.requests) == 2:
            os.kill(wait_for_worker_pid(harken), signal.SIGKILL)
        return "Finished."

    model.queue_responses(call("notify", title="Once", body="only"), kill_once)
    assert harken.start().ask("go")["answer"] == "Finished."
    assert [notice["title"] for notice in harken.list_notices()] == ["Once"]
    assert [request.step for request in model.requests] == [0, 1, 1]


def test_frozen_worker_is_replaced_and_reported_once(harken, model):
    harken.start().ask("hi")
    os.kill(wait_for_worker_pid(harken), signal.SIGSTOP)
    threading.Thread(target=harken.ask, args=["still there?"]).start()
    wait_for_failure(harken, "worker", timeout=60)
    wait_for_recovery(harken, "worker")
    assert [run["state"] for run in harken.wait_for_runs(2)] == ["done", "done"]
    assert_reported_once(harken, "worker", "stuck")


def test_run_that_repeatedly_crashes_the_worker_fails_without_blocking_others(harken, model):
    def kill_on_poison(request):
        if "poison" not in request.prompt:
            return "Fine."
        os.kill(wait_for_worker_pid(harken), signal.SIGKILL)
        return "x"

    model.script = kill_on_poison
    harken.write_skill("reader", wake={"files": "~/Documents/*"})
    harken.start()
    (harken.documents / "poison").write_text("x")
    assert "5 times" in harken.wait_for_notice("harken retry 1", timeout=120)["body"]
    assert harken.list_runs()[0]["state"] == "failed"
    assert harken.ask("hi")["answer"] == "Fine."
    assert sum("poison" in request.prompt for request in model.requests) == 5
    assert len(list_failures(harken, "worker")) == 1


def test_orphaned_worker_cannot_write_after_a_new_resident_starts(harken, model):
    frozen_pids = []

    def freeze_once(request):
        if not frozen_pids:
            frozen_pids.append(wait_for_worker_pid(harken))
            os.kill(frozen_pids[0], signal.SIGSTOP)
        return call("notify", title=f"From request {len(model.requests)}", body="x")

    model.queue_responses(freeze_once)
    harken.write_skill("reader", wake={"webhook": "go"})
    harken.start().run_cli("wake", "go")
    harken.wait_until(lambda: frozen_pids)
    harken.kill()
    harken.start().wait_for_runs()
    if os.path.exists(f"/proc/{frozen_pids[0]}"):
        os.kill(frozen_pids[0], signal.SIGCONT)
    harken.ask("wait a little")
    assert not harken.list_notices(containing="From request 1")
    assert len(harken.list_notices(containing="From request 2")) == 1


def test_answer_for_a_disconnected_client_goes_to_the_inbox(harken, model):
    def kill_on_first_request(request):
        if len(model.requests) == 1:
            harken.kill()
        return "Late."

    model.script = kill_on_first_request
    assert START_REMEDIATION in harken.start().run_cli("ask", "slow question", exit_code=3).stderr
    harken.wait_until(lambda: not harken.is_running)
    assert harken.start().wait_for_notice("Re: slow question")["body"] == "Late."
