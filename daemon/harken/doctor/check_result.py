"""Run a check and report its result.

A check returns a description of what it found. It raises CheckWarning for a warning, and HarkenError for a failure.
"""

import asyncio
import json
import os
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from typing import NoReturn

from harken.common.errors import HarkenError, describe_error
from harken.rpc.schemas.status import CheckState, FindingJson


@dataclass(frozen=True)
class Finding:
    """The result of the check `name`."""

    name: str
    state: CheckState
    detail: str
    remediation: str = ""


class CheckWarning(HarkenError):
    """A check found a limitation that does not stop Harken from working."""


async def run_check(name: str, check: Awaitable[str], timeout: float = 60) -> Finding:
    """Await `check` for up to `timeout` seconds, and return its finding under `name`.

    A CheckWarning becomes a "warning" finding. A timeout or any other exception becomes a "failed" one.
    """
    try:
        return Finding(name, "ok", await asyncio.wait_for(check, timeout))
    except CheckWarning as warning:
        return Finding(name, "warning", warning.cause, warning.remediation)
    except HarkenError as error:
        return Finding(name, "failed", error.cause, error.remediation)
    except TimeoutError:
        return Finding(name, "failed", f"It did not answer in {timeout:.0f} s.", "Check its settings, and try again.")
    except Exception as error:
        return Finding(name, "failed", describe_error(error), "Check its settings, and see `harken service logs`.")


def _serialize_finding(finding: Finding) -> FindingJson:
    return {"name": finding.name, "state": finding.state, "detail": finding.detail, "fix": finding.remediation}


def print_findings_and_exit(findings: Iterable[Finding]) -> NoReturn:
    """Print `findings` as one line of JSON, and exit without joining threads, which may still be blocked."""
    print(json.dumps([_serialize_finding(finding) for finding in findings]), flush=True)
    os._exit(0)
