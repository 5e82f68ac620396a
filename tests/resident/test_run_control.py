"""Stop, pause and resume, on a store without a daemon."""

from unittest.mock import Mock

import pytest

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config
from harken.parts.health import HealthMonitor
from harken.resident.run_control import RunController
from harken.store import flags, notices, runs, wakes
from harken.triggers.intake import Intake


@pytest.fixture
def on_runs_revoked():
    return Mock()


@pytest.fixture
def controller(db, tmp_path, on_runs_revoked):
    intake = Intake(Home(tmp_path / "home"), db, HealthMonitor(db, lambda: None), lambda: None, Config())
    return RunController(intake, on_runs_revoked)


async def claim_new_run(db):
    async with db.write() as tx:
        await wakes.enqueue_owner_message(tx, "Hello.")
        return await runs.claim_next_run(tx, include_background=True)


async def create_waiting_run(db):
    run = await claim_new_run(db)
    async with db.write() as tx:
        question = await notices.add_notice(tx, "question", "Which one?", "", thread_id=run.thread_id, run_id=run.id)
        await runs.suspend_run(tx, run.id, question.id)
    return run


async def get_state(db, run):
    return (await runs.get_run(db, run.id)).state


async def test_stop_cancels_active_runs_and_leaves_waiting_runs(db, controller, on_runs_revoked):
    waiting_run = await create_waiting_run(db)
    running_run = await claim_new_run(db)

    assert await controller.stop_runs() == [running_run.id]

    assert await get_state(db, running_run) == "cancelled"
    assert await get_state(db, waiting_run) == "waiting"
    on_runs_revoked.assert_called_once()
    with pytest.raises(HarkenError):
        await controller.stop_runs(running_run.id)


async def test_stop_in_reply_to_a_notice_cancels_its_waiting_run(db, controller):
    waiting_run = await create_waiting_run(db)

    assert await controller.execute_command("/Stop!", waiting_run.id) is not None

    assert await get_state(db, waiting_run) == "cancelled"


async def test_pause_revokes_claims_until_resume(db, controller, on_runs_revoked):
    run = await claim_new_run(db)

    await controller.execute_command("pause")
    assert await flags.PAUSED.get(db)
    assert not await runs.is_current_claim(db, run)
    on_runs_revoked.assert_called_once()

    await controller.execute_command("resume")
    assert await flags.PAUSED.get(db) is None
    assert await get_state(db, run) == "queued"


async def test_sentence_that_contains_a_command_is_not_executed(db, controller):
    run = await claim_new_run(db)

    assert await controller.execute_command("stop the newsletter") is None

    assert await get_state(db, run) == "running"
