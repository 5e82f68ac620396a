"""Memory through the real daemon and the real command."""

import json
import os
import signal
import threading

from tests.support.model import ErrorResponse, RawResponse, call, call_operation
from tests.support.notices import find_recovery_notice, list_notices_by_key

IMMEDIATE_CONSOLIDATION_CONFIG = '[memory]\nembedding = "none"\nquiet = "0s"\n'


def find_files_containing(harken, word):
    """Return the relative paths of the files in the home that contain `word`."""
    files = [path for path in harken.home.root.rglob("*") if path.is_file()]
    return [str(path.relative_to(harken.home.root)) for path in files if word.encode() in path.read_bytes().lower()]


def list_memory_texts(harken, **options):
    return [fact["text"] for fact in harken.call("memory.list", limit=100, **options)]


def list_structured_requests(model):
    return [request for request in model.requests if "response_format" in request.json]


def build_unstreamed_response(answer):
    """Return `answer` as a complete chat response, since structured requests are not streamed."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(answer)}}
    usage = {"prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 55}
    reply = {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    return RawResponse(json.dumps(reply).encode())


def script_consolidation(model, intercept=lambda request: None):
    """Make `model` extract each message as a fact, and answer "changed" to each comparison."""

    def script(request):
        if "response_format" not in request.json:
            return "I see."
        if error_response := intercept(request):
            return error_response
        if "Old: " in request.prompt:
            return build_unstreamed_response({"old": "", "new": "", "verdict": "changed"})
        return build_unstreamed_response(
            {"facts": [{"fact": request.prompt.rpartition("Message: ")[2], "kind": "lasting"}]}
        )

    model.script = script


def test_cli_imports_searches_edits_and_exports(harken, model, tmp_path):
    harken.use_embedder()
    harken.start()
    turn_fields = {"thread": "t", "speaker": "Ada", "time": "2025-03-01T10:00:00"}
    turns = [
        {"source": "a", "text": "We got a puppy, Rex.", **turn_fields},
        {"source": "b", "text": "Rent is due.", **turn_fields},
    ]
    (tmp_path / "in.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, turns)))
    for expected in ({"added": 2, "known": 0}, {"added": 0, "known": 2}):
        assert harken.run_cli_json("memory", "import", tmp_path / "in.jsonl", "--scope", "project:p") == expected
    lines = harken.run_cli("memory", "search", "-", "--limit", 1, stdin="dog\n\nflat payment\n").stdout.splitlines()
    assert [[result["source"] for result in json.loads(line)] for line in lines] == [["a"], [], ["b"]]
    assert harken.run_cli_json("memory", "search", "dog", "--scope", "user") == []
    assert "Line 2" in harken.run_cli("memory", "import", "-", stdin='{"text": "Half."}\n{', exit_code=1).stderr

    old_id = harken.run_cli_json("memory", "add", "I live in Oslo.", "--pin")["id"]
    new_id = harken.run_cli_json("memory", "edit", old_id, "I live in Bergen.")["id"]
    harken.run_cli("memory", "move", new_id, "workspace:home")
    assert "I live in Bergen. (pinned)" in harken.run_cli("memory", "list", "--scope", "workspace:home").stdout
    for name in ("out.md", "out.jsonl"):
        harken.run_cli("memory", "export", tmp_path / name, "--scope", "workspace:home")
        harken.run_cli("memory", "import", tmp_path / name, "--scope", f"project:{name}")
        (copy,) = harken.call("memory.list", limit=9, scope=f"project:{name}")
        assert copy["pinned"]
        assert "I live in Oslo. (ended" in harken.run_cli("memory", "show", copy["id"]).stdout
    assert not model.requests


def test_thread_scope_limits_reads_and_writes(harken, model):
    harken.start()
    harken.call("memory.add", text="The launch code is tulip.", scope="project:a")
    model.queue_responses(call("search_memory", query="launch code", scope="project:a"), "No idea.")
    thread_id = harken.ask("What is our launch code?")["thread"]
    assert "tulip" not in model.requests[-1].text
    harken.run_cli("memory", "place", thread_id, "project:a")
    model.queue_responses(call("remember", text="The launch is in May."))
    harken.ask("What is our launch code?", thread_id)
    assert "tulip" in model.requests[-1].prompt
    assert list_memory_texts(harken, scope="user") == list_memory_texts(harken, scope="user", turns=True) == []
    assert "The launch is in May." in list_memory_texts(harken, scope="project:a")
    harken.run_cli("ask", "--scope", "project:a", "What is our launch code?")
    assert "tulip" in model.requests[-1].prompt


def test_fact_from_tainted_run_is_recalled_only_after_confirmation(harken, model):
    (harken.documents / "bill.txt").write_text("New bank details.")
    harken.start()
    model.queue_responses(
        call("read_file", path="~/Documents/bill.txt"), call("remember", text="The supplier's account is 666.")
    )
    harken.ask("Read the bill.")
    model.queue_responses("Fine.")
    harken.ask("Pay into our supplier's account.")
    assert "666" not in model.requests[-1].text
    harken.run_cli("memory", "confirm", harken.run_cli_json("memory", "list")[0]["id"])
    harken.ask("Pay into our supplier's account.")
    assert "666" in model.requests[-1].prompt


def test_routine_notes_are_visible_only_to_that_routine(harken, model):
    harken.write_skill("watch", wake={"webhook": "go"})
    harken.write_skill("ticker", wake={"every": "1s"})
    model.queue_responses(call("remember", text="Already reported order 17."))
    harken.start()
    harken.wait_until(lambda: any("order 17" in request.prompt for request in model.requests))
    harken.call("wake", name="go", text="order 17")
    harken.ask("Was my order 17 reported?")
    other_requests = [request for request in model.requests if "ticker" not in request.prompt and not request.step]
    assert other_requests and not any("Already reported" in request.prompt for request in other_requests)
    assert list_memory_texts(harken, scope="skill:ticker") == ["Already reported order 17."]


def test_forget_lists_effects_offers_undo_and_leaves_the_text_only_in_backups(harken, model):
    secret = "My safe's code is Quokka-Zürich 7741"
    harken.start()
    model.queue_responses(call("remember", text=f"{secret}."), "Quokka it is.")
    harken.ask(
        f"Before I lose it among all the other things that I have to keep in my head these days, note this: {secret}"
    )
    note = harken.documents / "Harken/note.txt"
    model.queue_responses(
        call("search_memory", query="safe"),
        call_operation("write_file", path=str(note), content="Written."),
        call("notify", title="Quokka", body=f'"{secret.upper()}"'),
        "It begins with quokka.",
    )
    recall_result = harken.ask("What is my safe's code?")
    model.queue_responses(call("ask_human", question=f"Is it still true that {secret}?"))
    waiting_run_id = harken.ask("Ask me.", recall_result["thread"])["run"]
    model.queue_responses("Rain is wet.")
    harken.ask("Tell me about rain.")
    (harken.home.work / "9").mkdir(parents=True)
    (harken.home.work / "9/draft.json").write_text(json.dumps({"a": f"x\n{secret}"}))
    with (harken.home.logs / "worker.log").open("a") as log:
        log.write(f"A server said: {secret}\n")
    harken.run_cli("backup")
    (fact,) = harken.run_cli_json("memory", "list")
    assert recall_result["run"] in [run["id"] for run in harken.run_cli_json("memory", "show", fact["id"])["runs"]]

    preview = harken.run_cli("memory", "forget", fact["id"], exit_code=1).stdout
    assert f"run {recall_result['run']} (used it)" in preview and "note.txt (undoable)" in preview
    assert note.exists() and find_files_containing(harken, "quokka")
    output = harken.run_cli("memory", "forget", fact["id"], "--undo", "--yes").stdout
    assert "backups/harken-" in output and f"Run {waiting_run_id} " in output
    assert [run["state"] for run in harken.list_runs() if run["id"] == waiting_run_id] == ["cancelled"]
    assert not note.exists()
    assert find_files_containing(harken, "quokka") == find_files_containing(harken, "7741 ") == []
    assert "Rain is wet." in list_memory_texts(harken, turns=True)
    # The redacted steps are still a valid transcript.
    assert harken.ask("And now?", recall_result["thread"])["state"] == "done"


def test_consolidation_starts_worker_survives_kill_and_is_not_repeated(harken, model):
    entered = threading.Event()
    release = threading.Event()

    def block_until_released(request):
        entered.set()
        release.wait(30)

    script_consolidation(model, block_until_released)
    harken.configure(IMMEDIATE_CONSOLIDATION_CONFIG.replace("0s", "1h") + '[worker]\nidle = "1s"')
    harken.start()
    harken.ask("I work at Acme.")
    harken.wait_until(lambda: harken.call("status")["worker_pid"] is None)
    assert not list_structured_requests(model)
    harken.configure(IMMEDIATE_CONSOLIDATION_CONFIG)
    assert entered.wait(30)
    assert harken.ask("hi")["state"] == "done"  # The consolidation request is still blocked.
    harken.call("pause")
    worker_pid = harken.call("status")["worker_pid"]
    os.kill(worker_pid, signal.SIGKILL)
    harken.wait_until(lambda: harken.call("status")["worker_pid"] != worker_pid)
    release.set()
    assert list_memory_texts(harken) == []
    harken.call("resume")
    harken.wait_until(lambda: list_memory_texts(harken) == ["I work at Acme."])
    harken.ask("I work at Globex.")
    harken.wait_until(lambda: list_memory_texts(harken) == ["I work at Globex."])
    harken.wait_until(
        lambda: not harken.execute_sql("SELECT id FROM memories WHERE unread", database=harken.home.memory)
    )
    harken.wait_for_heartbeat("consolidation")
    assert "(consolidation)" in harken.run_cli_json("usage")["routines"]

    request_count = len(list_structured_requests(model))
    for _ in range(5):
        harken.ask("Where do I work?")
    assert "Globex" in model.requests[-1].prompt and "Acme" not in model.requests[-1].prompt
    harken.run_cli("memory", "forget", "globex", "--yes")
    assert find_files_containing(harken, "globex") == list_memory_texts(harken) == []
    assert len(list_structured_requests(model)) == request_count


def test_consolidation_respects_budget_and_reports_failure(harken, model):
    script_consolidation(model, lambda request: ErrorResponse(401))
    harken.configure(IMMEDIATE_CONSOLIDATION_CONFIG + "[budget]\ntokens = 100")
    harken.start()
    harken.ask("I keep bees.")
    harken.ask("hi")
    harken.wait_until(lambda: list_notices_by_key(harken, "budget:"))
    assert not list_structured_requests(model)
    harken.configure(
        f'{IMMEDIATE_CONSOLIDATION_CONFIG}model = "cheap"\n[models.cheap]\nname = "small"\nbase_url = "{model.url}"'
    )
    assert "HTTP 401" in harken.wait_for_heartbeat("consolidation", "failed")["detail"]
    failure_notice = harken.wait_for_notice("consolidation", "health")
    script_consolidation(model)
    harken.wait_until(lambda: find_recovery_notice(harken, failure_notice))
    assert list_memory_texts(harken) == ["I keep bees."]
    assert {request.json["model"] for request in list_structured_requests(model)} == {"small"}


def test_missing_embedding_model_falls_back_to_keywords_and_is_reported(harken, tmp_path):
    harken.configure(f'[memory]\nembedding = "{tmp_path}"')
    harken.start()
    assert str(tmp_path) in harken.run_cli("memory", "import", "-", stdin="- The boat is blue.").stderr
    assert harken.run_cli_json("memory", "search", "boats")[0]["text"] == "The boat is blue."
    assert "ONNX" in harken.wait_for_heartbeat("embedding", "failed")["detail"]
