"""Snapshots of the keys and JSON types of everything that Harken prints, sends or stores as JSON.

A fixture populates one home and records all outputs in a fixed order, so each test can run alone.
"""

import argparse
import inspect
import io
import json
import os
import re
import shlex
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from datetime import UTC, datetime
from unittest.mock import patch

import httpx
import pytest

from harken.cli.main import build_parser, main
from harken.resident.rpc_methods import FORWARDED_METHODS, METHODS
from harken.worker.memory_calls import MemoryCalls
from tests.public.snapshot import assert_snapshot
from tests.support.dovecot import build_mail
from tests.support.model import ErrorResponse, call, call_operation
from tests.support.waiting import find_free_port

WEBHOOK_SECRET = "a-webhook-secret-for-tests"
JSON_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
# Objects in these arrays have different keys for each `kind`, so they are merged by kind.
TAGGED_ARRAY_PATH = re.compile(r"(\.entries|^event)\[\]$")
# Whether one of the values at these paths is null depends on timing, so null is not recorded for them.
TIMING_DEPENDENT_PATH = re.compile(r"\.heartbeats\[\]\.(beat|due)$")


def collect_types(value, path, types_by_path):
    """Add the JSON type of `value` and of each value nested in it to `types_by_path`."""
    if isinstance(value, dict) and TAGGED_ARRAY_PATH.search(path):
        path = f"{path[:-1]}{value['kind']}]"
    if value is not None:
        types_by_path[path].add(JSON_TYPES[type(value)])
    elif not TIMING_DEPENDENT_PATH.search(path):
        types_by_path[path].add("null")
    if isinstance(value, dict):
        for key, child in value.items():
            collect_types(child, f"{path}.{key}", types_by_path)
    elif isinstance(value, list):
        for child in value:
            collect_types(child, f"{path}[]", types_by_path)


def describe_structure(samples_by_name):
    """Return a sorted line `path: types` for each path, merged over samples and array elements."""
    types_by_path = defaultdict(set)
    for name, samples in samples_by_name.items():
        for sample in samples:
            collect_types(sample, name, types_by_path)
    return [f"{path}: {' | '.join(sorted(types))}" for path, types in sorted(types_by_path.items())]


def list_json_commands(command_parser, command_path=()):
    """Yield the name of each command and subcommand that accepts `--json`."""
    for action in command_parser._actions:
        if "--json" in action.option_strings:
            yield " ".join(command_path)
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from list_json_commands(subparser, (*command_path, name))


class Recorder:
    """Runs commands and RPC calls, and keeps their outputs in `samples[snapshot_name][sample_name]`."""

    def __init__(self, harken):
        self.harken = harken
        self.samples = defaultdict(lambda: defaultdict(list))

    def run_command(self, command, arguments="", exit_codes=(0,)):
        """Run `harken COMMAND ARGUMENTS --json` in this process, record each output line and return the last."""
        argv = ["harken", *command.split(), *shlex.split(str(arguments)), "--json", "--yes"]
        environment = {**self.harken.env, "HARKEN_HOME": str(self.harken.home.root)}
        with (
            patch.dict(os.environ, environment, clear=True),
            patch.object(sys, "argv", argv),
            redirect_stdout(io.StringIO()) as output,
            pytest.raises(SystemExit) as exit_info,
        ):
            main()
        assert exit_info.value.code in exit_codes, (argv, output.getvalue())
        values = [json.loads(line) for line in output.getvalue().splitlines()]
        self.samples["commands"][command] += values
        return values[-1]

    def call_method(self, method, **params):
        """Call an RPC method, and record and return its result."""
        result = self.harken.call(method, **params)
        self.samples["rpc_results"][method].append(result)
        return result


def install_routine(environment, name, body="", **settings):
    front_matter = json.dumps({"name": name, "description": f"The {name} routine.", "metadata": {"harken": settings}})
    environment.write_file(f".harken/skills/{name}/SKILL.md", f"---\n{front_matter}\n---\n{body}\n")


def create_conversations(environment, recorder):
    """Create runs with effects, approvals, a grant, a question, a plan, a child run and a failure."""
    harken = environment.harken
    recorder.run_command("memory add", "The owner drinks green tea.")
    environment.write_file("Documents/Harken/old.txt")
    environment.write_file("Documents/Harken/unused.txt")
    environment.model.queue_responses(
        call("schedule", when="in 3 days", text="Buy tea"),
        lambda request: call_operation("cancel_reminder", id=harken.call("reminders", limit=1)[0]["id"]),
        call("remember", text="The owner buys green tea on Fridays."),
        call_operation("write_file", path="~/Documents/Harken/tea.txt", content="green"),
        call_operation("edit_file", path="~/Documents/Harken/tea.txt", old="green", new="black"),
        call_operation("move_file", path="~/Documents/Harken/old.txt", to="~/Documents/Harken/new.txt"),
        call_operation("trash_file", path="~/Documents/Harken/unused.txt"),
        call_operation("save_draft", to="ann@example.com", subject="Tea", body="Tea?"),
        call_operation("save_skill", name="brewing", description="Brew tea.", instructions="Boil water."),
        call_operation("create_routine", when="every 30 days", task="Count the cups.", name="cups"),
    )
    recorder.run_command("ask", "Note which tea I drink")
    run, _ = environment.answer_approvals(environment.wait_for_run(1), "approve")
    assert run["state"] == "done" and all(text.startswith("ok") for text in environment.list_results(run)), (
        environment.list_results(run)
    )

    environment.model.queue_responses(call_operation("write_file", path="~/Other/list.txt", content="x"))
    ended_event = recorder.run_command("ask", "Write a list")
    recorder.call_method("today")
    recorder.call_method("approve", id=ended_event["notice"]["id"], always=True)
    environment.wait_for_run(ended_event["run"])

    environment.model.queue_responses(call("ask_human", question="Which day?", options=["Friday", "Saturday"]))
    ended_event = recorder.run_command("ask", "Book a table")
    recorder.run_command("reply", f"{ended_event['notice']['id']} Friday")

    tasks = [{"id": "a", "title": "Count", "state": "done"}, {"id": "b", "title": "Sum", "state": "done", "after": "a"}]
    environment.model.queue_responses(
        lambda request: "Three." if "Count the spoons" in request.prompt else call("update_plan", tasks=tasks),
        call_operation("delegate_task", task="Count the spoons"),
    )
    recorder.run_command("ask", "Take stock")

    environment.model.queue_responses(ErrorResponse(400))
    recorder.run_command("ask", "Fail", exit_codes=(1,))

    environment.model.queue_responses(call("search_memory", query="tea"))
    harken.call("ask", text="Search", on_event=recorder.samples["rpc_results"]["event[]"].append)


def create_wakes(environment, recorder, webhook_port):
    """Wake routines by file, mail, webhook and command, with triage and a `check` script."""
    harken = environment.harken
    environment.model.queue_responses(
        call("read_file", path="~/Documents/bill.txt"), call("notify", title="Bill", body="84 EUR")
    )
    environment.trigger_run(lambda: environment.write_file("Documents/bill.txt"))

    environment.model.queue_responses(
        call_operation("flag_mail", flag="flagged"), call_operation("move_mail", to="Archive")
    )
    run = environment.trigger_run(
        lambda: environment.dovecot.deliver(build_mail("Invoice", Message_ID="<invoice@example.com>"))
    )
    run, _ = environment.answer_approvals(run, "approve")
    assert all(text.startswith("ok") for text in environment.list_results(run)), environment.list_results(run)
    environment.dovecot.deliver(build_mail("Newsletter"))
    harken.wait_until(lambda: harken.call("verdicts", limit=1))

    for name in ("disk", "unknown"):
        headers = {"Authorization": f"Bearer {WEBHOOK_SECRET}"}
        url = f"http://127.0.0.1:{webhook_port}/{name}"
        response = httpx.post(url, content="full", headers=headers, trust_env=False)
        recorder.samples["integrations"][f"webhook {response.status_code}"].append(response.json())
    harken.call("approve", id=harken.wait_for_notice("check.sh", "approval")["id"])
    notice = harken.wait_for_notice("Checked", "message")
    recorder.samples["integrations"]["check input"].append(json.loads(notice["body"].partition("Checked")[2]))
    recorder.run_command("why", f"--notice {notice['id']}")

    environment.model.queue_responses()
    recorder.run_command("routines run", "bills")
    harken.wait_until(lambda: notice["id"] in [row["id"] for row in harken.call("held", limit=100)])
    recorder.call_method("prefer", way="less", id=harken.wait_for_notice("Bill", "message")["id"])


def record_queries(recorder):
    """Record the commands and dashboard methods that read the populated home."""
    recorder.run_command("remind", "'in 2 hours' Stretch")
    recorder.run_command("remind", "'in 2 hours' Stretch --dry-run")
    recorder.run_command("remind", "'in 2 days' Backup --unless-webhook backup")
    for command in ("inbox", "held", "preferences", "reminders", "routines", "routines list", "usage", "grants"):
        recorder.run_command(command)
    for command in ("skills list", "skills check", "triage", "model", "memory list"):
        recorder.run_command(command)
    recorder.run_command("status", exit_codes=(0, 1))
    recorder.run_command("routines history", "bills")
    recorder.run_command("skills search", "tea")
    recorder.run_command("why", "--mail invoice@example.com")
    recorder.run_command("why", f"--file {shlex.quote(str(recorder.harken.documents / 'bill.txt'))}")
    for run in recorder.run_command("runs"):
        recorder.run_command("why", run["id"])
        recorder.call_method("timeline", run=run["id"])
        recorder.call_method("conversation", thread=run["thread"], limit=100)
    for method in ("overview", "today", "memory.scopes"):
        recorder.call_method(method)
    for method in ("threads_page", "runs_page", "skills_page"):
        recorder.call_method(method, limit=100)
    recorder.call_method("skill_details", name="bills")
    recorder.call_method("skill", name="bills")


def record_stored_json(recorder):
    queries = (
        "SELECT 'step ' || kind, data FROM steps",
        "SELECT 'wake ' || trigger, facts FROM wakes",
        "SELECT 'effect ' || operation, data FROM effects",
    )
    for query in queries:
        for name, text in recorder.harken.execute_sql(query):
            recorder.samples["stored"][name].append(json.loads(text))


def record_traces(recorder, batches):
    """Record the attribute names and value types of the spans, once every run has been exported."""

    def list_spans():
        return [span for batch in batches for span in batch["resourceSpans"][0]["scopeSpans"][0]["spans"]]

    run_count = len(recorder.harken.list_runs())
    recorder.harken.wait_until(lambda: len({span["traceId"] for span in list_spans()}) >= run_count)
    for span in list_spans():
        attributes = {attribute["key"]: attribute["value"] for attribute in span["attributes"]}
        recorder.samples["integrations"][f"span {span['name'].split()[0]}"].append({**span, "attributes": attributes})


def record_mutations(environment, recorder):
    """Record the commands that change or delete data, and those that start work of their own."""
    environment.model.queue_responses(
        call("read_file", path="~/Documents/bill.txt"), call("notify", title="Bill", body="84 EUR")
    )
    recorder.run_command("skills try", "bills")
    recorder.run_command("skills add", "weekly-review")
    recorder.run_command("memory search", "tea")
    memory_id = recorder.run_command("memory edit", "1 The owner drinks black tea.")["id"]
    for command in ("memory pin", "memory unpin", "memory confirm", "memory show"):
        recorder.run_command(command, memory_id)
    recorder.run_command("memory show", 1)
    recorder.run_command("memory move", f"{memory_id} project:tea")
    recorder.run_command("memory place", "1 project:tea")
    environment.write_file("memories.jsonl", json.dumps({"text": "The kettle is blue.", "outside": True}))
    recorder.run_command("memory import", "~/memories.jsonl")
    recorder.run_command("memory add", "--pin The owner is left-handed.")
    recorder.run_command("memory export")
    recorder.run_command("undo", "1 --dry-run")
    recorder.run_command("undo", 2)
    recorder.run_command("memory forget", "--text tea --dry-run")
    recorder.run_command("memory forget", "--text kettle")
    environment.write_file(".nanobot/config.json", "{}")
    environment.write_file(".nanobot/workspace/memory/MEMORY.md", "- The cat is called Tom.\n")
    recorder.run_command("import", "nanobot")
    recorder.call_method("mark_read")
    environment.model.queue_responses()
    recorder.run_command("doctor", exit_codes=(0, 1))
    case_path = environment.write_file("case.yaml", "say: Hello\nexpect:\n  says: goodbye\n")
    environment.model.queue_responses(call("search_memory", query="tea"))
    recorder.run_command("eval", shlex.quote(str(case_path)), exit_codes=(1,))


@pytest.fixture(scope="module")
def samples(environment):
    """The recorded JSON values, by snapshot name and sample name."""
    harken = environment.harken
    trace_batches = []

    def receive_traces(request):
        trace_batches.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        return "{}"

    harken.stop()  # The webhook secret is an environment variable, which needs a restart.
    harken.env["HARKEN_SECRET_WEBHOOK"] = WEBHOOK_SECRET
    webhook_port = find_free_port()
    environment.site.pages["/v1/traces"] = receive_traces
    harken.configure(
        f'{environment.smtp.table()}\n[webhook]\nport = {webhook_port}\n[traces]\nurl = "{environment.site.url}"\n'
        '[notices]\nquiet = "none"\nallowance = 0\n'
        '[email]\naccount = "personal"\nto = "me@phone.example"\n',  # Notices are held only if there is a surface.
        zone=f"Etc/GMT{datetime.now(UTC).hour - 12:+d}",  # Local noon, so that daily totals do not reset in the test.
    )
    triage = {
        "categories": [{"name": name, "means": f"It is {name}.", "then": "digest"} for name in ("news", "other")],
        "rules": [{"subject": "Newsletter", "category": "news"}],
    }
    monthly_wake = {"every": "30d"}
    install_routine(environment, "bills", "Read the bill.", wake=[{"files": "~/Documents/*.txt"}, monthly_wake])
    install_routine(environment, "invoices", "File the invoice.", wake={"mail": {"subject": "Invoice"}})
    install_routine(environment, "sorter", wake=[{"mail": {"subject": "Newsletter"}}, monthly_wake], triage=triage)
    install_routine(environment, "disk", wake={"webhook": "disk"}, check="check.sh", say="Checked {output}")
    environment.write_file(".harken/skills/disk/check.sh", "cat")
    harken.start().call("skills")
    for heartbeat_prefix in ("mail", "files", "traces", "webhook"):
        harken.wait_for_heartbeat(heartbeat_prefix)
    harken.wait_until(lambda: str(webhook_port) in harken.find_heartbeat("webhook")["detail"])

    recorder = Recorder(harken)
    create_conversations(environment, recorder)
    create_wakes(environment, recorder, webhook_port)
    record_queries(recorder)
    record_stored_json(recorder)
    record_traces(recorder, trace_batches)
    record_mutations(environment, recorder)
    return recorder.samples


def test_every_json_command_has_nonempty_output(samples):
    recorded_commands = {command for command, values in samples["commands"].items() if any(values)}
    assert recorded_commands == set(list_json_commands(build_parser()))


@pytest.mark.parametrize("snapshot_name", ["commands", "rpc_results", "integrations", "stored"])
def test_json_structure_matches_snapshot(samples, snapshot_name):
    assert_snapshot(snapshot_name, describe_structure(samples[snapshot_name]))


def format_parameters(handler):
    """Return the RPC parameters of `handler`, with `?` after each optional one."""
    # The validating wrappers take **params and keep the coroutine function that they wrap in their closure.
    while wrapped := list(filter(inspect.iscoroutinefunction, inspect.getclosurevars(handler).nonlocals.values())):
        (handler,) = wrapped
    names = []
    for name, parameter in inspect.signature(handler).parameters.items():
        if name not in ("resident", "peer"):
            names.append(name if parameter.default is parameter.empty else f"{name}?")
    return ", ".join(sorted(names))


def test_rpc_methods_match_snapshot():
    dependencies = dict.fromkeys(inspect.signature(MemoryCalls).parameters)
    memory_methods = MemoryCalls(**dependencies).build_handlers()
    assert {name for name in (*METHODS, *FORWARDED_METHODS) if name.startswith("memory.")} == set(memory_methods)
    handlers = METHODS | memory_methods
    assert_snapshot("rpc_methods", [f"{name}({format_parameters(handlers[name])})" for name in sorted(handlers)])
