"""Which failed calls make a run incomplete, given the declarations of the real operations."""

from types import SimpleNamespace

import pytest

from harken.registry.operations import load_operations
from harken.store.step_types import ResultStep
from harken.worker.completion import find_unresolved_call


@pytest.mark.parametrize(
    ("calls", "expected_operation"),
    [
        ([("read_file", "failed")], "read_file"),
        ([("read_file", "failed"), ("search_files", "ok")], None),
        ([("read_file", "failed"), ("notify", "ok")], "read_file"),
        ([("notify", "failed"), ("notify", "ok")], None),
        ([("write_file", "failed"), ("read_file", "ok")], "write_file"),
        ([("edit_file", "failed"), ("write_file", "ok")], None),
        ([("write_file", "cancelled")], None),
    ],
)
def test_failure_is_resolved_only_by_a_relevant_success(calls, expected_operation):
    results = [ResultStep(tool=name, text="", status=status) for name, status in calls]
    journal = SimpleNamespace(list_steps=lambda step_type: results)

    unresolved_call = find_unresolved_call(SimpleNamespace(journal=journal, operations=load_operations()))

    assert (unresolved_call and unresolved_call.operation) == expected_operation
