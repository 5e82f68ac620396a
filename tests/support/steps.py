"""The typed steps of a daemon's runs, for assertions that do not depend on a message's wording."""

import json

from harken.store.step_json import StepHeader, deserialize_step
from harken.store.step_types import GateDecisionStep, ResultStep, RunFailureStep, filter_steps


def list_stored_steps(harken, run_id, step_type):
    """Return the steps of the run `run_id` that are instances of `step_type`, oldest first."""
    rows = harken.execute_sql("SELECT id, kind, call, data, created FROM steps WHERE run = ? ORDER BY id", run_id)
    steps = []
    for step_id, kind, call_key, data, created_at in rows:
        header = StepHeader(id=step_id, run_id=run_id, call_key=call_key, created_at=created_at)
        steps.append(deserialize_step(kind, json.loads(data), header))
    return filter_steps(steps, step_type)


def list_error_codes(harken, run_id):
    """Return the `HarkenError.code` of each failure of the run `run_id`. A run that was not retried has at most one."""
    return [step.error_code for step in list_stored_steps(harken, run_id, RunFailureStep)]


def list_gate_rules(harken, run_id):
    """Return the verdict and the rule name of each gate decision of the run `run_id`."""
    return [(step.verdict, step.rule.name) for step in list_stored_steps(harken, run_id, GateDecisionStep)]


def list_result_codes(harken, run):
    """Return the `ResultCode` of each operation result of `run`, in order, or None for a result without one."""
    return [step.code for step in list_stored_steps(harken, run["id"], ResultStep)]
