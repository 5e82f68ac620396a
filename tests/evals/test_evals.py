"""Cases, comparisons, and the changes that Harken proposes to a skill."""

import json
from contextlib import closing

import yaml

from harken.evals.case import BUNDLED_CASES_DIRECTORY, load_cases
from tests.support.model import ScriptedModel, call, call_operation


def write_cases(harken, name, *entries):
    """Write `entries` to the case file `name`, and return its path."""
    path = harken.home.eval_cases / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(list(entries)))
    return path


def test_bundled_suites_load_and_are_disjoint():
    tuning = load_cases([BUNDLED_CASES_DIRECTORY / "tuning"])
    held_out = load_cases([BUNDLED_CASES_DIRECTORY / "held-out"])
    assert len(tuning) >= 70
    assert len(held_out) == 50
    assert not {case.name for case in tuning} & {case.name for case in held_out}


def test_each_assertion_can_fail_and_effects_stay_in_the_temporary_home(harken, model):
    model.queue_responses(
        call("schedule", when="in 1 hour", text="Tea"),
        call_operation("write_file", path="~/Documents/Harken/a.txt", content="green"),
        call_operation("send_mail", to="a@example.org", subject="x", body="y"),
    )
    met_expectations = {
        "reminder": "tea",
        "due": "in 1 hour",
        "files": {"~/Documents/Harken/a.txt": "green"},
        "asks": True,
        "silent": True,
    }
    unmet_expectations = {
        "reminder": "coffee",
        "due": "in 2 hours",
        "files": {"~/Documents/Harken/a.txt": None},
        "never": "send_mail",
    }
    unmet_expectations |= {
        "calls": {"schedule": {"text": "coffee"}},
        "says": "x",
        "tells": "x",
        "remembers": "x",
        "routine": "x",
    }
    write_cases(
        harken, "a.yaml", {"say": "Go", "expect": met_expectations}, {"say": "Go", "expect": unmet_expectations}
    )
    passing_case, failing_case = harken.run_cli_json("eval", exit_code=1)["variants"][0]["cases"]
    assert (passing_case["faults"], len(failing_case["faults"])) == ([], 10)
    assert not (harken.documents / "Harken").exists()
    assert harken.execute_sql("SELECT id FROM runs UNION ALL SELECT id FROM notices") == []
    path = write_cases(harken, "b.yaml", {"say": "Go", "files": {"~/../x": ""}, "expect": {}})
    assert "b.yaml, case 1: files" in harken.run_cli("eval", path, exit_code=1).stderr


def test_two_models_are_compared_with_a_judge(harken, model):
    with closing(ScriptedModel()) as other_model:
        harken.configure(f'[models.other]\nname = "other"\nbase_url = "{other_model.url}"\n[roles]\nreview = "other"')
        model.script = lambda request: "Lima."
        other_model.script = lambda request: (
            json.dumps({"reason": "So.", "yes": "Lima" in request.prompt})
            if request.has_answer_field("yes")
            else "Quito."
        )
        write_cases(harken, "a.yaml", {"say": "Capital of Peru?", "expect": {"judge": "Is it right?"}})
        report = harken.run_cli_json("eval", "--model", "default", "--model", "other", exit_code=1)
        assert report["regressions"] == ["Capital of Peru?"]
        report = harken.run_cli_json("eval", "--model", "other", "--model", "default")
        assert report["improvements"] == ["Capital of Peru?"]


def test_recorded_run_is_replayed_without_side_effects(environment):
    note_path = environment.write_file("Documents/note.txt", "It rains.")
    url = f"{environment.site.url}/page"
    calls = (
        call_operation("fetch_url", url=url),
        call("read_file", path=str(note_path)),
        call_operation("save_draft", to="a@b.example", subject="x", body="y"),
    )
    run = environment.run_request(*calls, text=f"See {url}")
    environment.harken.run_cli("eval", "add", run["id"])
    note_path.unlink()
    initial_state = (environment.snapshot_mailbox(), [*environment.site.requested_paths])
    environment.harken.run_cli("eval")
    assert "It rains." in environment.model.requests[-1].results[1]
    assert (environment.snapshot_mailbox(), environment.site.requested_paths) == initial_state
    environment.model.queue_responses()
    assert "no call of fetch_url" in environment.harken.run_cli("eval", exit_code=1).stdout


def test_proposed_skill_change_must_pass_its_cases_and_can_be_rolled_back(environment):
    harken = environment.harken
    path = harken.write_skill("greet", "Say HELLO.")
    write_cases(
        harken,
        "greet/a.yaml",
        *({"skill": "greet", "say": f"/greet {word}", "expect": {"says": word}} for word in ("HELLO", "BYE")),
    )

    def propose_change(text):
        def script(request):
            if "/greet" in request.prompt:
                return request.results[0]
            if request.step:
                return "Done."
            return call_operation("save_skill", name="greet", description="Greets.", instructions=text)

        environment.model.script = script
        return environment.trigger_run(lambda: harken.ask("Improve it"))

    assert "fails the skill's cases. /greet HELLO" in environment.list_results(propose_change("Say BYE."))[0]
    _, (approval,) = environment.answer_approvals(propose_change("Say HELLO and BYE."), "approve")
    assert "2 cases" in approval["body"]
    assert "BYE" in path.read_text()
    harken.run_cli("skills", "rollback", "greet")
    assert path.read_text().endswith("Say HELLO.\n")
