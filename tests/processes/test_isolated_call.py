import asyncio
import os
import signal
import sys

import pytest

from harken.common.errors import HarkenError
from harken.processes.environment import get_environment_without_secrets
from harken.processes.isolated_call import (
    ChildExitError,
    ChildFunctionError,
    ChildTimeoutError,
    IsolatedProcess,
    ProcessOptions,
    ScriptFunction,
    call_blocking,
    iterate_results,
)
from harken.processes.module_run import run_module
from harken.surfaces import UnconfirmedError, script_child
from tests.support.waiting import wait_until

SOURCE = """
import os, pathlib, signal, sys, time

def list_modules():
    print("output of a library", flush=True)
    return list(sys.modules)

def raise_error(text):
    raise ValueError(text)

def crash_after_two_values():
    yield 1
    yield 2
    os.kill(os.getpid(), signal.SIGKILL)

def hang():
    time.sleep(60)

def yield_until_closed(path):
    yield "first"
    yield signal.getitimer(signal.ITIMER_REAL)[0]
    os.read(0, 1)
    pathlib.Path(path).touch()
"""


def build_options(timeout_seconds=60):
    return ProcessOptions(timeout_seconds, get_environment_without_secrets())


def test_script_child_imports_neither_harken_nor_asyncio():
    module_names = call_blocking(build_options(), ScriptFunction(SOURCE, "list_modules"))
    assert "pickle" in module_names
    assert not {"harken", "asyncio"} & set(module_names)


@pytest.mark.parametrize("target", [ScriptFunction(SOURCE, "raise_error"), int])
def test_error_does_not_quote_the_arguments(target):
    with pytest.raises(ChildFunctionError) as raised:
        call_blocking(build_options(), target, "hunter2")
    assert raised.value.error_type == "ValueError"
    assert "hunter2" not in repr(raised.value)


def test_harken_error_of_a_named_function_keeps_its_fields(tmp_path, monkeypatch):
    source = (
        "from harken.common.errors import HarkenError\n"
        "def fail():\n"
        "    raise HarkenError('cause', 'fix', is_transient=True)\n"
    )
    (tmp_path / "failing_module.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(HarkenError) as raised:
        call_blocking(build_options(), "failing_module:fail")
    assert (raised.value.cause, raised.value.remediation, raised.value.is_transient) == ("cause", "fix", True)


def test_values_before_a_crash_are_kept():
    results = iterate_results(build_options(), ScriptFunction(SOURCE, "crash_after_two_values"))
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(ChildExitError) as raised:
        next(results)
    assert raised.value.exit_code == -signal.SIGKILL


def test_blocking_call_times_out():
    with pytest.raises(ChildTimeoutError):
        call_blocking(build_options(0.2), ScriptFunction(SOURCE, "hang"))


async def test_generator_streams_with_no_timeout_and_cleans_up_on_exit(tmp_path):
    marker_path = tmp_path / "cleaned"
    async with IsolatedProcess(build_options(), exit_grace_seconds=60) as process:
        assert await process.call(ScriptFunction(SOURCE, "yield_until_closed"), str(marker_path)) == "first"
        assert await process.receive_result() == 0
        assert not marker_path.exists()
    assert marker_path.exists()


async def test_send_is_unconfirmed_only_if_the_child_started(tmp_path, monkeypatch):
    function = ScriptFunction(SOURCE, "raise_error")
    async with script_child.create_process() as process:
        with pytest.raises(UnconfirmedError):
            await script_child.call_sender(process, function, "text")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    async with script_child.create_process() as process:
        with pytest.raises(HarkenError) as raised:
            await script_child.call_sender(process, function, "text")
    assert raised.value.is_transient
    assert not isinstance(raised.value, UnconfirmedError)


async def test_cancelled_module_run_lets_the_child_handle_sigterm(tmp_path):
    (tmp_path / "sleeper.py").write_text(
        "import pathlib, signal, sys, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(pathlib.Path(sys.argv[1], 'terminated').touch()))\n"
        "pathlib.Path(sys.argv[1], 'started').touch()\n"
        "time.sleep(60)\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    task = asyncio.create_task(run_module("sleeper", tmp_path, environment=environment, terminate_seconds=60))
    await asyncio.to_thread(wait_until, (tmp_path / "started").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (tmp_path / "terminated").exists()
