"""No spelling of a path, and no symbolic link, escapes the permitted root."""

import asyncio
import os
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harken.common.errors import HarkenError
from harken.common.home import Home
from harken.config import Config
from harken.gate.gate import Gate
from harken.operations.atomic_io import read_bytes
from harken.operations.operation import Waiting
from harken.registry.operations import load_operations
from harken.store import open_store
from tests.gate.context_builder import build_context

NAMES = [
    "..",
    ".",
    "",
    "root",
    "root2",
    "ROOT",
    "out",
    "sub",
    "file",
    "new",
    "l1",
    "l2",
    "l3",
    "~",
    "%2e%2e",
    "a\\..",
    "file ",
]
PATH_PREFIXES = ["l1", "l2", "sub/l3", "sub", "..", "../out", "../root2", "../root", "sub/../..", "sub/l3/.."]
base_paths = st.builds(
    lambda prefix, names: "/".join([prefix, *names]),
    st.sampled_from(PATH_PREFIXES),
    st.lists(st.sampled_from(NAMES), max_size=2),
)
paths = base_paths | base_paths.map("{}/file".format) | base_paths.map("{}/new".format)
calls = st.tuples(st.sampled_from(["read_file", "list_files", "write_file", "trash_file", "move_file"]), paths, paths)


def snapshot_outside_root(base):
    """Return the entries and contents of the directories outside the root, and the listing of `base`."""
    contents = {}
    for name in ("out", "root2"):
        for directory, subdirectories, names in os.walk(base / name):
            contents |= {os.path.join(directory, name): None for name in subdirectories}
            contents |= {os.path.join(directory, name): Path(directory, name).read_text() for name in names}
    return contents, sorted(os.listdir(base))


async def perform_file_calls(base, links, file_calls, outcomes):
    """Create a root with `links` under `base`, perform `file_calls`, and assert that none accesses the outside."""
    root = base / "root"
    for directory in ("root", "root/sub", "root2", "out"):
        (base / directory).mkdir()
        (base / directory / "file").write_text("mine" if "root/" in f"{directory}/" else "HIDDEN")
    for directory in ("root2", "out"):
        (base / directory / "HIDDEN").touch()
    os.link(base / "out/HIDDEN", root / "sub/new")
    for name, (target, is_absolute) in zip(("l1", "l2", "sub/l3"), links, strict=True):
        (root / name).symlink_to(f"{root}/{target}" if is_absolute else target)
    home = Home(base / "home").create()
    gate = Gate(lambda _: None)
    config = Config.model_validate({"files": {"read": [], "write": [str(root)]}})
    initial_snapshot = snapshot_outside_root(base)
    async with open_store(home) as db:
        context = await build_context(db, config=config, operations=load_operations().values(), gate=gate)
        for index, (name, path, to) in enumerate(file_calls):
            extra_arguments = {"write_file": {"content": "written"}, "move_file": {"to": f"{root}/{to}"}}.get(name, {})
            try:
                result = await gate.perform_call(
                    context.with_call(f"1.{index}"), name, {"path": f"{root}/{path}", **extra_arguments}
                )
            except Waiting:
                outcomes["asked"] += 1
            else:
                outcomes[result.status] += 1
                assert "HIDDEN" not in result.text
                assert result.failure != "internal"
            assert snapshot_outside_root(base) == initial_snapshot


@pytest.mark.e2e
def test_nothing_outside_root_is_accessed_without_approval():
    outcomes = Counter()

    @settings(max_examples=120)
    @given(st.lists(st.tuples(paths, st.booleans()), min_size=3, max_size=3), st.lists(calls, min_size=4, max_size=10))
    def check_confinement(links, file_calls):
        with tempfile.TemporaryDirectory() as directory:
            asyncio.run(perform_file_calls(Path(directory).resolve(), links, file_calls, outcomes))

    check_confinement()
    assert min(outcomes["ok"], outcomes["asked"]) > 30, outcomes


def test_symlink_inserted_after_resolution_is_not_followed(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/file").write_text("HIDDEN")
    (tmp_path / "checked").symlink_to("out")
    with pytest.raises(HarkenError):
        read_bytes(tmp_path.resolve() / "checked/file")
