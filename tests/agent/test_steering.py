"""Steering messages, attachments, plan approval and concurrent calls."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

from harken.operations.builtin.plans import PLAN_APPROVED_MESSAGE
from tests.support.model import call, call_operation

WRITE_CALL = call_operation("write_file", path="~/Documents/Harken/a.md", content="x")


def test_message_during_a_run_steers_it_before_its_next_call(environment):
    harken = environment.harken
    request_started = threading.Event()
    message_sent = threading.Event()

    def script(request):
        if "No, leave it." in request.prompt:
            return f"Right: {request.prompt.splitlines()[-1]}"
        request_started.set()
        message_sent.wait(30)
        return WRITE_CALL

    environment.model.script = script
    with ThreadPoolExecutor() as pool:
        first_future = pool.submit(harken.ask, "Write the note")
        request_started.wait(30)
        (run,) = harken.list_runs()
        second_future = pool.submit(harken.ask, "No, leave it.", run["thread"])
        harken.wait_until(lambda: len(harken.list_runs()) == 2)
        message_sent.set()
    assert first_future.result()["answer"] == second_future.result()["answer"] == "Right: No, leave it."
    assert not (harken.documents / "Harken/a.md").exists()
    assert len(environment.model.requests) == 2


def test_attachments_reach_the_model_and_taint_the_thread(environment):
    note_path = environment.write_file("Desktop/note.txt", "Buy figs.")
    image_path = environment.write_file("Desktop/cat.png", "PNG")
    environment.model.queue_responses(
        lambda request: call("read_file", path=request.prompt[0]["text"].split("Attached: ")[1].strip()),
        lambda request: request.results[0],
    )
    events = []
    environment.harken.call("ask", text="Look", files=[str(note_path), str(image_path)], on_event=events.append)
    assert "Buy figs." in events[-1]["answer"]
    assert environment.model.requests[-1].prompt[1]["image_url"]["url"] == "data:image/png;base64,UE5H"
    assert environment.harken.execute_sql("SELECT mark FROM threads WHERE id = ?", events[-1]["thread"]) == [
        ("the file note.txt",)
    ]


def test_plan_approval_survives_a_restart_and_clears_the_transcript(environment):
    harken = environment.harken
    note_path = environment.harken.documents / "Harken/a.md"
    environment.write_file("Documents/clutter.txt", "CLUTTER")
    plan_call = call("update_plan", goal="Tidy up", tasks=[{"id": "a", "title": "Write the note"}])
    planning_replies = [call_operation("list_reminders"), call("search_memory", query="CLUTTER"), WRITE_CALL, plan_call]
    execution_replies = [WRITE_CALL, call("update_plan", tasks=[{"id": "a", "state": "done"}]), "Done."]
    environment.model.script = lambda request: (
        execution_replies if PLAN_APPROVED_MESSAGE in request.text else planning_replies
    )[request.step]
    result = harken.ask("/plan Tidy my notes")
    assert "│ [open] a: Write the note" in result["notice"]["body"]
    assert not note_path.exists()
    harken.restart()
    harken.call("approve", id=result["notice"]["id"])
    assert environment.wait_for_run(result["run"])["state"] == "done"
    assert note_path.exists()
    last_request_body = environment.model.requests[-1].raw
    assert "CLUTTER" not in last_request_body
    assert "Tidy my notes" in last_request_body
    assert "a: Write the note" in last_request_body


def test_plan_with_a_cycle_or_a_missing_task_is_rejected(environment):
    cyclic_tasks = [{"id": "t1", "title": "A", "after": ["t2"]}, {"id": "t2", "title": "B", "after": ["t1"]}]
    cycle_result, missing_task_result = environment.list_results(
        environment.run_request(call("update_plan", tasks=cyclic_tasks), call("update_plan", tasks=cyclic_tasks[:1]))
    )
    assert cycle_result.startswith("failed")
    assert missing_task_result.startswith("failed")
    assert set(re.findall(r"t\d", cycle_result)) == {"t1", "t2"}
    assert set(re.findall(r"t\d", missing_task_result)) == {"t2"}


def test_reads_run_concurrently_and_a_write_keeps_its_order(environment):
    barrier = threading.Barrier(3, timeout=20)
    urls = [f"{environment.site.url}/{name}" for name in "abc"]

    def respond_after_barrier(handler):
        barrier.wait()
        return 200, {}, handler.path

    for name in "abc":
        environment.site.pages[f"/{name}"] = respond_after_barrier
    write_call = call_operation("write_file", path="t", content="written")
    read_call = call("read_file", path="t")
    run = environment.run_request(
        [*(call_operation("fetch_url", url=url) for url in urls), write_call, read_call], text=" ".join(urls)
    )
    *fetch_results, write_result, read_result = environment.list_results(run)
    assert [text.split()[-1] for text in fetch_results] == ["/a", "/b", "/c"]
    assert write_result.startswith("ok")
    assert read_result == "ok: written"
