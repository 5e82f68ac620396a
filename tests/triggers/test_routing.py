"""What a routine's wake becomes."""

from dataclasses import dataclass

import pytest

from harken.config.loader import parse_config
from harken.skills.parser import parse_skill
from harken.store import runs, wakes
from harken.store.wake_types import Payload, json_field
from harken.store.wakes import Wake
from harken.triggers.routing import route_wake

CONFIG = """
[model]
name = "local"
[mail.clinic]
host = "imap.example.org"
user = "me"
[local_only]
files = ["/srv/medical"]
mail = ["clinic"]
"""


@dataclass(frozen=True, kw_only=True)
class ScanPayload(Payload):
    scan_path: str = json_field("path", "")
    mail_account: str = json_field("account", "")


@pytest.mark.parametrize(
    ("payload", "is_local_only"),
    [
        (ScanPayload(scan_path="/srv/medical/x-ray.pdf"), True),
        (ScanPayload(mail_account="clinic"), True),
        (ScanPayload(scan_path="/srv/recipes/soup.pdf", mail_account="other"), False),
    ],
)
async def test_local_only_applies_to_plugin_payloads(db, tmp_path, payload, is_local_only):
    routine = parse_skill("File the scan.", tmp_path / "scans.md")
    async with db.write() as tx:
        await route_wake(tx, parse_config(CONFIG), routine, Wake("scanner", "A scan", "Its text", payload, key="1"))
    (run,) = await runs.list_open_runs(db)
    (stored_wake,) = await wakes.list_thread_wakes(db, run.thread_id)
    assert bool(stored_wake.taint and stored_wake.taint.local_only) is is_local_only
    assert stored_wake.file_path == (payload.scan_path or None)
