"""Platforms for which onnxruntime has no wheel."""

import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from harken.config.memory import MemorySettings
from harken.doctor.check_result import CheckWarning
from harken.doctor.memory_checks import KEYWORDS_ONLY, check_recall
from harken.operations.search_index import OperationIndex
from harken_memory import Memories, embedding


async def test_search_uses_keywords_and_downloads_nothing(tmp_path, db, monkeypatch):
    requested_models = []
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(embedding, "_download_model", requested_models.append)
    monkeypatch.setattr(embedding, "_find_model_directory", requested_models.append)
    async with Memories.open(tmp_path / "memory.db") as memories:
        indexer = memories.indexer
        await memories.set_model(embedding.DEFAULT_MODEL)
        await memories.remember("The kayak is stored in the barn.", scope="user", source="test")
        assert len(await memories.search("where is the kayak", ["user"], wait=True)) == 1
        index = OperationIndex(db, memories)
        await index.sync_operations([("boats", "launch_kayak", "Launch the kayak.")])
        assert [match.name for match in await index.search("kayak", 3, wait=True)] == ["launch_kayak"]
        assert memories.indexer is indexer and memories.embedder.load_error is None
    with pytest.raises(CheckWarning, match="onnxruntime"):
        check_recall(MemorySettings())
    assert not requested_models


def test_doctor_names_the_search_in_use(tmp_path):
    disabled_description = check_recall(MemorySettings(embedding="none"))
    missing_description = check_recall(MemorySettings(embedding=str(tmp_path)))
    (tmp_path / "tokenizer.json").touch()
    ready_description = check_recall(MemorySettings(embedding=str(tmp_path)))
    descriptions = [disabled_description, missing_description, ready_description]
    assert [KEYWORDS_ONLY in description for description in descriptions] == [True, True, False]
    assert [str(tmp_path) in description for description in descriptions] == [False, True, True]
    assert "[memory]" in disabled_description


@pytest.mark.parametrize(
    ("system", "machine", "release", "is_required"),
    [
        ("linux", "x86_64", "6.1.0-18-amd64", True),
        ("darwin", "arm64", "23.0.0", True),
        ("darwin", "arm64", "22.6.0", False),
        ("darwin", "x86_64", "24.1.0", False),
    ],
)
def test_runtime_is_required_only_where_it_has_a_wheel(system, machine, release, is_required):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (requirement,) = [Requirement(line) for line in project["dependencies"] if line.startswith("onnxruntime")]
    environment = {"sys_platform": system, "platform_machine": machine, "platform_release": release}
    assert requirement.marker.evaluate(environment) == is_required
