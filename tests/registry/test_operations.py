"""Loading the operations of plugins."""

import pytest

from harken.common import plugins
from harken.operations.operation import Context, Result, operation
from harken.registry.operations import load_operations
from harken.store.result_details import ChangeType, build_changes


@operation()
async def export_report(context: Context, receipt: str) -> Result:
    """Export a report."""
    return Result("Done.", receipt=receipt)


@pytest.mark.parametrize(
    ("receipt", "expected_details"),
    [("Wrote ~/report.csv", build_changes(ChangeType.FILE_WRITTEN)), ("Exported a report", None), ("", None)],
)
async def test_plugin_result_gets_details_from_its_receipt(monkeypatch, receipt, expected_details):
    monkeypatch.setattr(plugins, "load_plugins", lambda kind: [export_report])
    loaded_operation = load_operations.__wrapped__()["export_report"]
    assert loaded_operation.schema == export_report.schema
    result = await loaded_operation.function(None, receipt=receipt)
    assert result.details == expected_details
