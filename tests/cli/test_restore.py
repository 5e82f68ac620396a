"""A restore does not bring back what the owner has withdrawn, and does not lose saved files."""

import random
import re
import shutil
import tarfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from harken import backup
from harken.cli.restore import prepare_restore
from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.common.schedule import Schedule
from harken.skills.enablement import Enablement
from harken.store import grants, id_inventory, jobs, notices, open_store, revocations
from harken.store.grants import Grant, GrantScope
from harken.worker import memory_erasure
from harken_memory import Memories, Memory, forgetting
from tests.support.model import call

pytestmark = pytest.mark.e2e

# Written by `harken backup` of release 0.1.0: two grants, a reminder, a fact, and a conversation that gave a fact.
RELEASED_BACKUP = Path(__file__).parents[1] / "data/released-backup.tar.gz"


@pytest.fixture
def home(tmp_path):
    new_home = Home(tmp_path / "home").create()
    revocations.record_baseline(new_home)
    return new_home


@asynccontextmanager
async def open_databases(home):
    async with open_store(home) as db, Memories.open(home.memory, None) as memories:
        yield db, memories


def create_backup(home, name="backup.tar.gz"):
    archive = home.root.parent / name
    backup.write_backup(home, archive, revocation_records=revocations.list_record_names(home))
    return archive


async def restore_backup(home, archive):
    with backup.stage_backup(home, archive) as (staged, manifest):
        prepared = await prepare_restore(home, staged, manifest, "then")
        backup.install_staged_home(home, staged)
    return prepared.summary


def extract_released_home(tmp_path):
    home = Home(tmp_path / "released").create()
    with tarfile.open(RELEASED_BACKUP) as archive:
        archive.extractall(home.root, filter="data")
    (home.logs / "resident.log").touch()
    return home


async def forget_text(home, text, scopes=None):
    async with open_databases(home) as (db, memories):
        scopes = scopes or await memories.list_scopes()
        matches = await forgetting.find_containing(memories, text, scopes)
        await memory_erasure.execute_erasure(
            home, db, memories, await memory_erasure.plan_erasure(home, db, memories, matches, scopes, text)
        )


async def add_grant(home, directory):
    async with open_store(home) as db, db.write() as tx:
        await grants.add_grant(tx, Grant("write_file", GrantScope("folder", (directory,)), None, None, None))


async def revoke_grant(home, grant_id):
    async with open_store(home) as db, db.write() as tx:
        await grants.revoke_grant(tx, grant_id)


async def list_granted_directories(home):
    async with open_store(home) as db:
        return [grant.scope.values[0] for grant in await grants.list_grants(db)]


async def list_memory_texts(home):
    async with Memories.open(home.memory, None) as memories:
        return await memories.db.fetch_column("SELECT text FROM memories ORDER BY id")


def find_files_containing(home, text):
    paths = [*home.data.rglob("*"), *home.revocations.glob("*")]
    return [path.name for path in paths if path.is_file() and text.encode() in path.read_bytes().lower()]


def alter_databases(home, condition):
    if condition == "missing":
        shutil.rmtree(home.data)
        home.create()
    if condition == "damaged":
        for database in (home.store, home.memory):
            database.write_bytes(database.read_bytes()[:4096] + b"\xa5" * 30_000)


@pytest.mark.parametrize("condition", ["intact", "damaged", "missing"])
async def test_released_backup_loses_only_what_was_withdrawn(tmp_path, condition):
    home = extract_released_home(tmp_path)
    revocations.record_baseline(home)
    await revoke_grant(home, 1)
    await forget_text(home, "Zürich 7741")
    alter_databases(home, condition)

    await restore_backup(home, RELEASED_BACKUP)

    assert await list_granted_directories(home) == ["/srv/invoices"]
    assert await list_memory_texts(home) == ["The spare key is under the geranium."]
    assert find_files_containing(home, "rich 7741") == []


@pytest.mark.parametrize("condition", ["intact", "missing"])
async def test_withdrawals_from_before_the_log_are_inferred(tmp_path, condition):
    home = extract_released_home(tmp_path)
    await revoke_grant(home, 2)
    await forget_text(home, "Zürich 7741")
    shutil.rmtree(home.revocations)
    if condition == "missing":
        revocations.record_baseline(home)  # The first start after the upgrade.
    alter_databases(home, condition)

    await restore_backup(home, RELEASED_BACKUP)

    assert await list_granted_directories(home) == ["/srv/photos"]
    assert await list_memory_texts(home) == ["The spare key is under the geranium."]
    assert find_files_containing(home, "rich 7741") == []


async def test_grants_are_dropped_if_the_only_evidence_is_damaged(tmp_path):
    home = extract_released_home(tmp_path)
    alter_databases(home, "damaged")
    summary = await restore_backup(home, RELEASED_BACKUP)
    assert await list_granted_directories(home) == []
    assert "/srv/photos" in summary
    assert "harken memory list" in summary


async def test_unrelated_home_gets_the_complete_backup_and_a_warning(home):
    async with open_databases(home) as (_, memories):
        for number in range(6):
            await memories.remember(f"Unrelated fact {number}.", scope="user", source="test")
    await forget_text(home, "fact 1")
    await add_grant(home, "/unrelated")
    await revoke_grant(home, 1)

    summary = await restore_backup(home, RELEASED_BACKUP)

    assert await list_granted_directories(home) == ["/srv/photos", "/srv/invoices"]
    assert len(await list_memory_texts(home)) == 3
    assert "harken grants revoke" in summary and "/srv/photos" in summary
    assert "harken memory list" in summary


async def test_replaced_grant_does_not_return_after_its_successor_is_revoked(home):
    await add_grant(home, "/srv/music")
    archive = create_backup(home)
    await add_grant(home, "/srv/music")
    await revoke_grant(home, 2)
    await restore_backup(home, archive)
    assert await list_granted_directories(home) == []


async def test_text_is_erased_from_a_backup_that_predates_its_memory(home):
    async with open_store(home) as db, db.write() as tx:
        await notices.add_notice(tx, "message", "Pharmacy", "Your Sertraline is ready.")
    archive = create_backup(home)
    async with open_databases(home) as (_, memories):
        await memories.remember("The owner takes sertraline.", scope="user", source="test")
    await forget_text(home, "sertraline")
    alter_databases(home, "missing")

    await restore_backup(home, archive)

    assert find_files_containing(home, "sertraline") == []
    assert find_files_containing(home, "your [forgotten] is ready") == ["harken.db"]


async def test_unconsolidated_turn_is_erased_with_the_fact_later_derived_from_it(home):
    async with open_databases(home) as (_, memories):
        turn = Memory("I have been seeing Dr Okonkwo since May.", "user", "run 1", thread="1", speaker="owner")
        assert await memories.store_turns([turn])
    archive = create_backup(home)
    async with open_databases(home) as (_, memories):
        fact = await memories.remember("The owner is in therapy.", scope="user", source="test")
        await memories.store_turns([turn], fact_ids=[fact.id])
    await forget_text(home, "therapy")
    alter_databases(home, "missing")

    await restore_backup(home, archive)

    assert await list_memory_texts(home) == []
    assert find_files_containing(home, "okonkwo") == []


async def test_memory_in_another_scope_or_stated_again_is_retained(home):
    async with open_databases(home) as (_, memories):
        await memories.remember("The gate code is 9032.", scope="user", source="test")
        await memories.remember("The gate code is 9032.", scope="project:barn", source="test")
    first_archive = create_backup(home, "first.tar.gz")
    await forget_text(home, "9032", ["user"])
    async with open_databases(home) as (_, memories):
        await memories.remember("The gate code is still 9032.", scope="user", source="test")
    second_archive = create_backup(home, "second.tar.gz")

    await restore_backup(home, first_archive)
    assert await list_memory_texts(home) == ["The gate code is 9032."]
    await restore_backup(home, second_archive)
    assert await list_memory_texts(home) == ["The gate code is 9032.", "The gate code is still 9032."]


async def test_damaged_record_stops_the_restore(home):
    await add_grant(home, "/srv/music")
    archive = create_backup(home)
    await revoke_grant(home, 1)
    record_path = home.revocations / revocations.list_record_names(home)[-1]
    record_path.write_text("{")
    with pytest.raises(HarkenError, match=re.escape(str(record_path))):
        await restore_backup(home, archive)
    assert await list_granted_directories(home) == []


@pytest.mark.parametrize("seed", range(50))
def test_inventory_finds_exactly_the_deleted_rows(seed):
    generator = random.Random(seed)
    all_rows = {row_id: generator.random() for row_id in range(1, generator.randint(2, 60))}
    backup_size = generator.randint(1, len(all_rows))
    backup_rows = {row_id: all_rows[row_id] for row_id in range(1, backup_size + 1) if generator.random() < 0.8}
    candidate_ids = [row_id for row_id in all_rows if row_id in backup_rows or row_id > backup_size]
    live_rows = {row_id: all_rows[row_id] for row_id in candidate_ids if generator.random() < 0.7}

    inventory = id_inventory.build_inventory("memories", live_rows, len(all_rows))

    deleted_rows = id_inventory.find_deleted_rows(inventory, backup_rows, require_shared_row=False)
    assert deleted_rows == sorted(backup_rows.items() - live_rows.items())


async def test_skills_reminders_and_usage_are_not_rolled_back(home):
    for name in ("paused", "deleted", "active"):
        (home.skills / name).mkdir()
        (home.skills / name / "SKILL.md").write_text("Do it.")
    shared_skill = "/shared/skills/deploy/SKILL.md"
    Enablement(home).set_enabled(shared_skill, is_enabled=True)
    schedule = Schedule("UTC", 4e9, None, None)
    async with open_store(home) as db, db.write() as tx:
        cancelled_job = await jobs.add_job(tx, "a", schedule, "Cancelled")
        await jobs.add_job(tx, "b", schedule, "Pending")
    archive = create_backup(home)
    Enablement(home).set_enabled(home.skills / "paused/SKILL.md", is_enabled=False)
    Enablement(home).set_enabled(shared_skill, is_enabled=False)
    (home.root / "removed/today").mkdir(parents=True)
    (home.skills / "deleted").rename(home.root / "removed/today/deleted")
    async with open_store(home) as db, db.write() as tx:
        await jobs.cancel_reminder(tx, cancelled_job.id)
        await jobs.add_job(tx, "c", schedule, "Collect the parcel")
        await tx.execute(
            """INSERT INTO usage (day, routine, model, calls, input, output, cached, tokens)
               VALUES ('2030-01-01', '', 'm', 3, 50, 40, 0, 90)"""
        )

    summary = await restore_backup(home, archive)

    switches = Enablement(home)
    assert [path.parent.name for path in home.skills.glob("*/SKILL.md") if switches.is_enabled(str(path))] == ["active"]
    assert not switches.is_enabled(shared_skill)
    assert "Collect the parcel" in summary
    async with open_store(home) as db:
        assert [job.text for job in await jobs.list_reminders(db, 10)] == ["Pending"]
        assert await db.fetch_value("SELECT sum(tokens) FROM usage") == 90


def test_saved_files_are_backed_up_and_merged(harken):
    files = harken.home.files
    (files / "trip").mkdir(parents=True)
    for name in ("deleted.md", "edited.md", "same.md", "trip/plan.md"):
        (files / name).write_text("old")
    archive = harken.directory / "files.tar.gz"
    harken.run_cli("backup", archive)
    (files / "deleted.md").unlink()
    shutil.rmtree(files / "trip")
    for name in ("edited.md", "later.md", "trip"):
        (files / name).write_text("new")

    output = harken.run_cli("restore", archive).stdout

    expected = {"deleted.md": "old", "same.md": "old", "edited.md": "new", "later.md": "new", "trip": "new"}
    assert {path.name: path.read_text() for path in files.iterdir()} == expected
    (conflict_directory,) = backup.get_backup_directory(harken.home).glob("restored-files-*")
    assert conflict_directory.name in output
    assert [path.read_text() for path in conflict_directory.rglob("*.md")] == ["old", "old"]


def test_forgotten_conversation_stays_forgotten_through_the_commands(harken, model):
    model.queue_responses(call("remember", text="The owner's landlord is Mrs Adeyemi."), "Adeyemi, got it.")
    harken.start().ask("My landlord is Mrs Adeyemi, remember that.")
    archive = harken.directory / "before.tar.gz"
    harken.run_cli("backup", archive)
    harken.run_cli("memory", "forget", harken.call("memory.list", limit=1)[0]["id"], "--yes")
    harken.stop()
    shutil.rmtree(harken.home.data)

    assert "forgotten memories" in harken.run_cli("restore", archive, "--yes").stdout

    assert find_files_containing(harken.home, "adeyemi") == []
    assert harken.start().call("memory.search", query="landlord Adeyemi", limit=5) == []
