"""Typed targets, and the local-only decisions that follow from them."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harken.common.errors import HarkenError
from harken.config import Config
from harken.operations.access_rules import enforce_local_only
from harken.operations.operation import Action, Result, Risk
from harken.security.taint import Taint
from harken.security.targets import MailTarget, NamedTarget, coerce_target, is_local_only_target
from harken.store import threads
from harken.store.result_details import FileMatch
from harken.store.step_types import GateRule
from tests.gate.context_builder import build_context
from tests.gate.fake_calls import FakeOperation, perform_call

LOCAL_TAINT = Taint("a file", local_only=True)


@pytest.fixture
def private_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HARKEN_HOME", str(tmp_path / "home"))
    directory = tmp_path / "private"
    directory.mkdir()
    return directory


def build_config(private_directory, *, is_model_local):
    account = {"host": "mail.example.org", "user": "me"}
    return Config.model_validate(
        {
            "model": {"name": "openai:test", "local": is_model_local},
            "mail": {"work": account, "home": account},
            "local_only": {"files": [str(private_directory)], "mail": ["work"]},
        }
    )


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["/", " in ", "in", " ", "work", "INBOX"]), min_size=1).map("".join))
def test_mail_target_survives_serialization(folder_suffix):
    target = MailTarget("work", f"Folder{folder_suffix}")
    assert coerce_target(str(target)) == target


def test_local_only_is_decided_from_target_fields(private_directory):
    config = build_config(private_directory, is_model_local=False)
    link = private_directory.with_name("link")
    link.symlink_to(private_directory)
    for target in [private_directory / "a", link / "a", MailTarget("work"), MailTarget("work", "/Archive")]:
        assert is_local_only_target(config, target), target
    sibling = Path(f"{private_directory}2")
    for target in [sibling, MailTarget("home", "Notes in work"), NamedTarget("the command ls in work")]:
        assert not is_local_only_target(config, target), target


async def test_remote_model_is_denied_local_only_targets(db, private_directory):
    path = private_directory / "a"
    actions = [Action(Risk.READ, "Read", targets=(target,)) for target in (path, str(path), "INBOX in work")]
    actions.append(Action(Risk.WRITE, "Move", targets=(private_directory.parent,), contained_targets=(path,)))
    fake = FakeOperation(None)
    config = build_config(private_directory, is_model_local=False)
    context = await build_context(db, operations=[fake.operation], config=config)
    for action in actions:
        fake.action = action
        assert (await perform_call(context)).rule == GateRule("local only")
    with pytest.raises(HarkenError):
        await enforce_local_only(context, MailTarget("work"))
    assert fake.executions == []
    assert context.journal.taint is None


async def test_local_read_taints_thread_and_confines_writes(db, private_directory):
    path = private_directory / "a"
    fake = FakeOperation(Action(Risk.READ, "Read", targets=(path,)))
    config = build_config(private_directory, is_model_local=True)
    context = await build_context(db, operations=[fake.operation], config=config, taint=Taint("a web page"))
    assert (await perform_call(context)).verdict == "allow"
    assert (await threads.get_thread(db, context.journal.run.thread_id)).taint.local_only
    for target, expected_verdict in [
        (path, "allow"),
        (context.work_directory / "a", "allow"),
        (Path("/data/a"), "deny"),
    ]:
        fake.action = Action(Risk.WRITE, "Write", targets=(target,), is_safe_unattended=True)
        assert (await perform_call(context)).verdict == expected_verdict


async def test_local_only_result_is_withheld_from_remote_model(db, private_directory):
    async def return_private_text(context):
        return Result("diagnosis", outside=LOCAL_TAINT, details=FileMatch("/diagnosis"))

    fake = FakeOperation(Action(Risk.READ, "Read"), return_private_text)
    for is_model_local in (False, True):
        config = build_config(private_directory, is_model_local=is_model_local)
        context = await build_context(db, operations=[fake.operation], config=config)
        result = (await perform_call(context)).result
        assert result.status == ("ok" if is_model_local else "denied")
        assert ("diagnosis" in repr(result)) is is_model_local
