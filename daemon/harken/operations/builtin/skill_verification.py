"""A change that Harken proposes to a skill has to pass that skill's cases first."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import TypedDict

from harken.common.errors import HarkenError
from harken.common.text import format_count, truncate_line
from harken.operations.operation import Context
from harken.processes.module_run import run_module
from harken.skills import parser
from harken.store.step_types import SkillCasesStep

STOP_TIMEOUT_SECONDS = 3  # After SIGTERM, so that the child can record its request in flight.


class _CaseReport(TypedDict):
    """The keys of a case in the output of `harken eval --json` that this module reads."""

    name: str
    faults: list[str]


async def verify_skill_cases(context: Context, name: str, text: str) -> str:
    """Run the evaluation cases of the skill `name` against its new `text`. Raise HarkenError if one fails.

    Return a clause to append to the approval's reason, or "" if the skill has no cases. The outcome is stored as a
    step, so the cases run once for each `text` in a run.
    """
    cases_directory = context.home.eval_cases / parser.slugify_name(name)
    if not any(cases_directory.glob("*.y*ml")):
        return ""
    key = f"cases {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"
    outcome = context.journal.find_last_step(SkillCasesStep, key)
    if outcome is None:
        cases = await _run_cases(context, cases_directory, text)
        failures = [f"{case['name']}: {'; '.join(case['faults'])}" for case in cases if case["faults"]]
        reason = truncate_line(" ".join(failures), 1500) or f"it passes its {format_count(len(cases), 'case')}"
        outcome = SkillCasesStep(call_key=key, has_passed=not failures, reason=reason)
        await context.journal.append_step(outcome)
    if not outcome.has_passed:
        raise HarkenError(f"That version fails the skill's cases. {outcome.reason}", "Mend it, and try again.")
    return f", and {outcome.reason}"


async def _run_cases(context: Context, cases_directory: Path, text: str) -> list[_CaseReport]:
    """Run the cases against the skill `text` in a child process, because each case needs a separate home."""
    with tempfile.TemporaryDirectory(prefix="harken-") as temporary_directory:
        draft_path = Path(temporary_directory, f"{cases_directory.name}.md")
        draft_path.write_text(text, "utf-8")
        process = await run_module(
            "harken",
            "eval",
            cases_directory,
            "--skill",
            draft_path,
            "--json",
            environment={**os.environ, "HARKEN_HOME": str(context.home.root)},
            terminate_seconds=STOP_TIMEOUT_SECONDS,
        )
    if not process.stdout:
        error_text = truncate_line(process.stderr.decode(errors="replace")[-400:], 400)
        raise HarkenError(f"The skill's cases cannot be run: {error_text}")
    return list(json.loads(process.stdout)["variants"][0]["cases"])
