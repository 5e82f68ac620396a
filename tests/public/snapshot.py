"""Snapshot comparison. HARKEN_SNAPSHOTS=write rewrites the snapshot files."""

import difflib
import os
from pathlib import Path

import pytest

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


def assert_snapshot(name, lines):
    """Fail with a unified diff unless `lines` equals the lines of the snapshot file `name`."""
    path = SNAPSHOT_DIRECTORY / f"{name}.txt"
    if os.environ.get("HARKEN_SNAPSHOTS") == "write":
        path.write_text("\n".join(lines) + "\n", "utf-8")
    expected_lines = path.read_text("utf-8").splitlines()
    if lines != expected_lines:
        diff = "\n".join(difflib.unified_diff(expected_lines, lines, path.name, "actual", lineterm=""))
        pytest.fail(f"{diff}\nIf this change is intended, run with HARKEN_SNAPSHOTS=write.", pytrace=False)
