"""The failure category that `harken why` shows, for current steps and for rows stored without a result code."""

import pytest

from harken.store import run_analysis
from harken.store.step_json import StepHeader, deserialize_step
from harken.store.step_types import ResultCode, ResultStep, RunFailureStep

HEADER = StepHeader(id=2, run_id=1, call_key="1.0", created_at=0)
RUN_FAILURE = RunFailureStep(error_code="HandedBack")


def load_stored_result(**data):
    return deserialize_step("result", {"tool": "search_mail", "text": "", "status": "ok", **data}, HEADER)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"code": ResultCode.NO_MATCHES}, "retrieval miss"),
        ({"status": "failed", "failure": "arguments", "code": ResultCode.UNKNOWN_OPERATION}, "wrong operation"),
        ({"status": "failed", "failure": "arguments"}, "bad arguments"),
    ],
)
def test_category_follows_result_code_whatever_the_text(fields, expected):
    result = ResultStep(call_key="1.0", tool="search_mail", text="Any text.", **fields)
    assert run_analysis.classify_failure("failed", [result, RUN_FAILURE]) == expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"text": "No mail matches."}, "retrieval miss"),
        ({"text": "There is no operation x.", "status": "failed", "failure": "arguments"}, "wrong operation"),
    ],
)
def test_result_stored_without_code_keeps_its_category(data, expected):
    assert run_analysis.classify_failure("failed", [load_stored_result(**data), RUN_FAILURE]) == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("approval 12", "refused by the owner"), ("refused before", "refused by the owner"), ("gate.deny 1", "blocked")],
)
def test_denied_call_is_categorized_by_its_stored_rule(rule, expected):
    data = {"operation": "search_mail", "verdict": "deny", "rule": rule, "reason": "", "grantable": True}
    steps = [deserialize_step("decision", data, HEADER), load_stored_result(status="denied"), RUN_FAILURE]
    assert run_analysis.classify_failure("failed", steps) == expected
