"""File names match as they look, and no spelling avoids a rule."""

import os
from unicodedata import normalize

import pytest

from harken.common.file_names import format_name, match_path
from harken.common.globs import Glob
from harken.config.gate import RuleSettings
from harken.security.protected_paths import is_within_ignoring_case
from tests.support.model import call_operation

DECOMPOSED = normalize("NFD", "Büro")


def run_operation(environment, name, **arguments):
    (result,) = environment.list_results(environment.run_request(call_operation(name, **arguments)))
    return result


@pytest.mark.parametrize(
    ("stored", "typed"),
    [(DECOMPOSED, "Büro"), ("5\u202fPM", "5 PM"), ("Bo\u2019s", "Bo's"), ("\u200eChat", "Chat"), ("Tax ", "Tax")],
)
def test_a_typed_or_listed_name_finds_the_stored_one(tmp_path, stored, typed):
    (tmp_path / stored).mkdir()
    for name in (typed, format_name(stored)):
        assert match_path(tmp_path / name / "new.txt").parent.samefile(tmp_path / stored)


def test_a_glob_matches_any_spelling(tmp_path):
    (tmp_path / DECOMPOSED).mkdir()
    assert Glob(f"{tmp_path}/Büro/B?ro * PM.png").matches(f"{tmp_path}/{DECOMPOSED}/{DECOMPOSED} 5\u202fPM.png")


@pytest.mark.parametrize("pattern", ["a b", "a b/*.txt"])
def test_a_restriction_covers_a_lookalike_directory_and_a_permission_does_not(tmp_path, pattern):
    (tmp_path / "a b").mkdir()
    lookalike = tmp_path / "a\xa0b/x.txt"
    rule = RuleSettings(target=(f"{tmp_path}/{pattern}",))
    assert rule.matches_target_or_lookalike(str(lookalike))
    assert is_within_ignoring_case(lookalike, [tmp_path / "a b"])
    assert not rule.matches_target(str(lookalike))


def test_operations_act_on_the_stored_name(environment):
    stored = environment.write_file(f"Documents/Harken/{DECOMPOSED}/9\u202fAM.txt", "one\n")
    typed = "~/Documents/Harken/Büro/9 AM.txt"
    run_operation(environment, "edit_file", path=typed, old="one", new="two")
    assert run_operation(environment, "read_file", path=typed).rstrip() == "ok: two"
    assert "AM.txt" in run_operation(environment, "search_files", query="9*am.txt", path="~/Documents/Harken/Büro")
    run_operation(environment, "move_file", path=typed, to="9 AM.txt")
    assert os.listdir(stored.parent) == ["9 AM.txt"]


def test_an_ambiguous_name_lists_its_candidates(environment):
    environment.write_file("Documents/twins/a\xa0b", "first")
    environment.write_file("Documents/twins/a\u202fb", "second")
    assert r"'a\xa0b', 'a\u202fb'" in run_operation(environment, "read_file", path="~/Documents/twins/a b")
    assert run_operation(environment, "read_file", path=r"~/Documents/twins/a\u202fb") == "ok: second"


def test_a_name_that_is_not_utf_8_opens_as_it_is_listed(environment):
    environment.write_file(os.fsdecode(b"Documents/latin/caf\xe9.txt"), "menu")
    listed_name = run_operation(environment, "list_files", path="~/Documents/latin").removeprefix("ok: ").split("\t")[0]
    assert run_operation(environment, "read_file", path=f"~/Documents/latin/{listed_name}") == "ok: menu"


def test_no_spelling_reaches_a_forbidden_file(environment):
    for name in ("a\xa0b", "a\u202fb", "c"):
        environment.write_file(f"Documents/{DECOMPOSED}/{name}", "secret")
    environment.write_file("Documents/keys/.env", "secret")
    (environment.harken.documents / "state\xa0link").symlink_to(environment.harken.user_directory / ".harken")
    environment.configure('[[gate.deny]]\ntarget = "~/Documents/Büro"')
    for path in ("Büro/c", f"{DECOMPOSED}/c", "Büro/a b", "keys/.e\u200bnv", "state link/config.toml"):
        assert run_operation(environment, "read_file", path=f"~/Documents/{path}").startswith("denied")
    environment.configure()
