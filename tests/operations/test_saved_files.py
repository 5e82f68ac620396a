"""Files written under a relative path are saved permanently."""

import hashlib
import shutil
from contextlib import closing

import pytest

from tests.support.model import ScriptedModel, call, call_operation


@pytest.fixture
def saved_directory(environment):
    shutil.rmtree(environment.harken.home.files, ignore_errors=True)
    return environment.harken.home.files


def read_tree(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


def write_file(path, content):
    return call_operation("write_file", path=path, content=content)


def run_shell(command):
    return call_operation("run_shell", command=command)


def list_receipts(environment, run):
    query = "SELECT json_extract(data, '$.receipt') FROM steps WHERE run = ? AND kind = 'result' ORDER BY id"
    return [receipt for (receipt,) in environment.harken.execute_sql(query, run["id"])]


def continue_thread(environment, run, *replies):
    environment.model.queue_responses(*replies)
    return environment.trigger_run(lambda: environment.harken.ask("Go on.", run["thread"]))


def test_tainted_run_saves_without_approval_and_receipt_has_the_full_path(environment, saved_directory):
    run = environment.run_request(
        call("read_file", path=str(environment.write_file("Documents/taint.txt"))),
        write_file("toast.md", "Cheers"),
        call_operation("edit_file", path=f"{saved_directory}/toast.md", old="", new="to all"),
        write_file(f"{saved_directory}/menu.md", "Soup"),
        write_file("tmp/draft.md", "x"),
        write_file("toast.docx", "Cheers"),
    )
    assert read_tree(saved_directory) == {"toast.md": "Cheers\nto all", "menu.md": "Soup"}
    assert list_receipts(environment, run)[1].endswith(f" {saved_directory}/toast.md")
    binary_result = environment.list_results(run)[5]
    assert binary_result.startswith("failed")
    assert "toast.docx" in binary_result
    environment.harken.run_cli("undo", run["id"])
    assert read_tree(saved_directory) == {}


def test_later_thread_reads_searches_lists_appends_and_undoes(environment, saved_directory):
    first_run = environment.run_request(write_file("recipes/soup.md", "leeks\n"))
    shutil.rmtree(environment.harken.home.work / str(first_run["thread"]), ignore_errors=True)
    run = environment.run_request(
        call_operation("edit_file", path="recipes/soup.md", old="", new="barley\n"),
        call("read_file", path="recipes/soup.md"),
        call_operation("search_files", query="barley"),
        call_operation("list_files", path="."),
        run_shell(f"cat {saved_directory}/recipes/soup.md"),
    )
    _, content, matches, listing, output = environment.list_results(run)
    assert content == output == "ok: leeks\nbarley\n"
    assert "files/recipes/soup.md" in matches
    assert "recipes/" in listing
    environment.harken.run_cli("undo", run["id"])
    assert read_tree(saved_directory) == {"recipes/soup.md": "leeks\n"}


def test_name_collision_gets_a_number_and_the_thread_keeps_its_name(environment, saved_directory):
    environment.run_request(write_file("plan.md", "first"))
    run = environment.run_request(
        write_file("plan.md", "second"), write_file("plan.md", "third"), run_shell("cat plan.md")
    )
    assert read_tree(saved_directory) == {"plan.md": "first", "plan-2.md": "third"}
    assert list_receipts(environment, run)[0].endswith("/plan-2.md")
    assert environment.list_results(run)[2] == "ok: third"
    later_run = environment.run_request(
        call("read_file", path="plan.md"), write_file(f"{saved_directory}/plan.md", "fourth")
    )
    assert "plan-2.md" in environment.list_results(later_run)[0]
    assert later_run["state"] == "waiting"
    environment.answer_approvals(later_run, "deny")


def test_file_that_the_owner_edited_is_protected_from_its_thread(environment, saved_directory):
    run = environment.run_request(write_file("poem.txt", "roses"), run_shell("true"))
    (saved_directory / "poem.txt").write_text("the owner's violets")
    run = continue_thread(environment, run, run_shell("cat poem.txt"), call_operation("trash_file", path="poem.txt"))
    assert (environment.list_results(run), run["state"]) == (["ok: the owner's violets"], "waiting")
    environment.answer_approvals(run, "deny")
    assert read_tree(saved_directory) == {"poem.txt": "the owner's violets"}


def test_shell_uses_changes_removes_and_produces_saved_files(environment, saved_directory):
    run = environment.run_request(
        write_file("sort.sh", "sort -o names.txt names.txt"), write_file("names.txt", "Zoe\nAda\n")
    )
    command = "sh sort.sh; rm sort.sh; wc -l < names.txt > total.txt; mkdir tmp many; touch tmp/a .b many/{1..30}"
    run = continue_thread(environment, run, run_shell(command))
    assert read_tree(saved_directory) == {"names.txt": "Ada\nZoe\n", "total.txt": "2\n"}
    (receipt,) = list_receipts(environment, run)
    assert f"{saved_directory}/total.txt" in receipt
    assert receipt.endswith(f" {environment.harken.home.work}/{run['thread']}/many")
    environment.harken.run_cli("undo", run["id"])
    assert read_tree(saved_directory) == {"sort.sh": "sort -o names.txt names.txt", "names.txt": "Zoe\nAda\n"}


def test_move_and_trash_act_on_the_saved_file(environment, saved_directory):
    first_run = environment.run_request(*(write_file(name, name) for name in "abc"))
    run = continue_thread(
        environment,
        first_run,
        call_operation("move_file", path="a", to="renamed"),
        call_operation("move_file", path="b", to="~/Documents/Harken/"),
        call_operation("trash_file", path="c"),
    )
    assert read_tree(saved_directory) == {"renamed": "a"}
    assert (environment.harken.documents / "Harken/b").exists()
    environment.harken.run_cli("undo", run["id"])
    assert read_tree(saved_directory) == {"a": "a", "b": "b", "c": "c"}


def test_routine_saves_a_new_report_on_each_run(environment, saved_directory):
    environment.harken.write_skill("reporter", wake={"cron": "0 8 29 2 *"})
    for content in ("week 1", "week 2"):
        environment.model.queue_responses(write_file("weekly.md", content))
        environment.trigger_run(lambda: environment.harken.call("run_routine", name="reporter"))
    assert read_tree(saved_directory) == {"weekly.md": "week 1", "weekly-2.md": "week 2"}


@pytest.mark.parametrize("is_renamed", [True, False])
def test_interrupted_append_is_applied_once(environment, saved_directory, is_renamed):
    harken = environment.harken
    run = environment.run_request(
        write_file("log.txt", "one"), call_operation("edit_file", path="log.txt", old="", new="two")
    )
    harken.stop()
    (harken.home.work / str(run["thread"]) / "log.txt").write_text("one")
    if not is_renamed:
        (saved_directory / "log.txt").write_text("one")
    harken.execute_sql("DELETE FROM steps WHERE id > (SELECT max(id) FROM steps WHERE kind = 'intent')")
    harken.execute_sql(
        """INSERT INTO effects (run, call, operation, summary, data, created)
           SELECT run, call, 'edit_file', 'Edit', json_object('path', ?, 'kept', call, 'before', ?, 'after', ?), 0
           FROM steps ORDER BY id DESC LIMIT 1""",
        f"{saved_directory}/log.txt",
        hashlib.sha256(b"one").hexdigest(),
        hashlib.sha256(b"one\ntwo").hexdigest(),
    )
    harken.execute_sql("UPDATE runs SET state = 'running' WHERE id = ?", run["id"])
    harken.start()
    assert environment.wait_for_run(run["id"])["state"] == "done"
    assert read_tree(saved_directory) == {"log.txt": "one\ntwo"}


def test_file_of_a_local_only_thread_reaches_no_remote_model(environment, saved_directory):
    path = saved_directory / "local-only/health.md"
    with closing(ScriptedModel()) as local_model:
        table = f'[models.near]\nname = "near"\nbase_url = "{local_model.url}"\nlocal = true\n'
        environment.configure(f'{table}[roles]\nfallback = "near"\n')
        local_model.queue_responses(write_file("health.md", "pulse 61"))
        environment.harken.ask("/local Save it.")
        local_model.queue_responses(call_operation("edit_file", path="health.md", old="", new="pulse 64"))
        environment.answer_approvals(
            environment.trigger_run(lambda: environment.harken.ask("/local Add to it.")), "approve"
        )
    assert path.read_text() == "pulse 61\npulse 64"
    run = environment.run_request(
        *(call("read_file", path=name) for name in ("health.md", "local-only/health.md", str(path))),
        call_operation("search_files", query="pulse"),
        run_shell(f"cat {path}"),
    )
    assert len(environment.list_results(run)) == 5
    assert "pulse 61" not in str(environment.list_results(run))
    environment.configure()
