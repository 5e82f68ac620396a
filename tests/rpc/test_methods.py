"""The method constants, their handlers and the serializer of run events."""

import inspect
import subprocess
import sys

import pytest

from harken.common.run_events import OperationFinished, ResponseDelayed, RunReleased, TextDelta, TextRetracted
from harken.resident.rpc_methods import FORWARDED_METHODS, METHODS
from harken.rpc.event_serializer import serialize_run_event
from harken.worker.memory_calls import MemoryCalls
from tests.rpc.result_validation import load_result_types

LIST_LOADED_MODULES = "import sys, harken.cli.main; harken.cli.main.build_parser(); print(*sys.modules)"


def test_each_declared_method_has_one_handler():
    assert sorted([*METHODS, *FORWARDED_METHODS]) == sorted(load_result_types())


def test_each_memory_call_is_served_under_its_name():
    calls = MemoryCalls(**dict.fromkeys(inspect.signature(MemoryCalls).parameters))
    expected_names = {name.replace("call_", "memory.", 1) for name in dir(calls) if name.startswith("call_")}
    assert set(calls.build_handlers()) == expected_names


def test_cli_start_imports_no_schema_and_no_heavy_library():
    process = subprocess.run([sys.executable, "-c", LIST_LOADED_MODULES], capture_output=True, text=True, check=True)
    module_names = set(process.stdout.split())
    assert "harken.rpc.methods" in module_names
    assert not module_names & {"harken.rpc.schemas", "asyncio", "pydantic"}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (TextDelta(7, "Hi"), {"kind": "said", "run": 7, "text": "Hi"}),
        (TextRetracted(7), {"kind": "retracted", "run": 7}),
        (ResponseDelayed(7, "Loading"), {"kind": "waits", "run": 7, "text": "Loading"}),
        (
            OperationFinished(7, "notify", "ok", "Notice 3"),
            {"kind": "did", "run": 7, "operation": "notify", "status": "ok", "receipt": "Notice 3"},
        ),
        (RunReleased(7), {"kind": "stopped", "run": 7}),
    ],
)
def test_run_event_keeps_its_published_keys(event, expected):
    assert serialize_run_event(event) == expected
