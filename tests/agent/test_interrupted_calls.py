"""What the store and the terminal keep of a model call that was stopped, refused or cut off."""

import sys
import threading
from contextlib import closing

import pytest

from harken.cli.run_stream import _EventPrinter
from tests.support.wire_formats import Reply, WireServer


@pytest.fixture
def model():
    with closing(WireServer()) as server:
        yield server


def test_call_of_a_stopped_run_is_counted(harken, model):
    released = threading.Event()
    model.script = lambda body: released.wait(120) and Reply("Late.")
    harken.write_skill("survey", wake={"webhook": "survey"})
    harken.start().run_cli("wake", "survey")
    try:
        harken.wait_until(lambda: model.requests, 120)
        harken.call("stop")
        rows = harken.wait_until(lambda: harken.execute_sql("SELECT routine, calls, tokens > 500 FROM usage"))
    finally:
        released.set()
    assert rows == [("survey", 1, 1)]


def test_refused_triage_question_is_sent_once_and_the_wake_is_reported(harken, model):
    model.queue_replies(Reply(ending="refusal"))
    (harken.home.skills / "sorter.md").write_text(
        "---\nname: sorter\ndescription: Sorts alerts.\nmetadata:\n  harken:\n    wake: {files: ~/Documents/*}\n"
        "    triage:\n      categories:\n      - {name: urgent, means: needs action today, then: tell}\n"
        "      - {name: routine, means: anything else, then: ignore}\n---\n"
    )
    harken.start().wait_for_heartbeat("files")
    (harken.documents / "boiler.txt").write_text("The pressure is low.")
    harken.wait_for_notice("boiler.txt", timeout=120)
    assert len(model.requests) == 1


def test_terminal_marks_retracted_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    printer = _EventPrinter(as_json=False)
    printer({"kind": "said", "text": "It costs 1"})
    assert capsys.readouterr() == ("It costs 1", "")
    printer({"kind": "retracted"})
    retraction_output = capsys.readouterr()
    assert retraction_output.out == "\n"
    assert retraction_output.err.strip()
    printer({"kind": "said", "text": "It costs 120 EUR."})
    printer({"kind": "ended", "state": "done", "answer": "It costs 120 EUR.", "receipts": [], "notice": None})
    assert capsys.readouterr().out == "It costs 120 EUR.\n"
