"""The wake for a file, and the explanation of its outcome."""

import json
import os
from pathlib import Path

from harken.common.globs import Glob
from harken.common.home import abbreviate_path
from harken.integrations.files.file_state import FileState
from harken.rpc.schemas.timeline import WakeExplanation
from harken.security.taint import Taint
from harken.skills.skill import Skill
from harken.store import file_index, generated_items, skills, timeline
from harken.store.wake_types import FilePayload
from harken.store.wakes import Wake
from harken.triggers.explanations import explain_unwoken_match
from harken.triggers.intake import Intake


def build_file_wake(path: str, state: FileState, *, is_new: bool) -> Wake:
    """Return the wake for the file at `path`. Its key is unique to `state`."""
    summary = f"{'New' if is_new else 'Changed'} file: {path}"
    payload = FilePayload(path=path, name=os.path.basename(path), taint=Taint(f"the file {abbreviate_path(path)}"))
    key = f"file:{json.dumps(path)}:{state.version}:{state.ctime}"
    return Wake("files", summary, summary, payload, is_untrusted=True, key=key)


async def explain_file(intake: Intake, path: str) -> list[WakeExplanation]:
    """Return one explanation: the wakes for `path`, and why each other routine that watches files got none."""
    path = os.path.realpath(path)
    outcomes = await timeline.list_wake_outcomes(intake.db, "files", "path", path)
    routines_with_wakes = {outcome["routine"] for outcome in outcomes}
    reasons = []
    for routine in await skills.list_all_routines(intake.db, intake.routines):
        globs = [Glob(rule.files) for rule in routine.wakes if rule.files]
        if globs and routine.name not in routines_with_wakes:
            reason = await _explain_routine(intake, routine, globs, path)
            reasons.append(f"{routine.name} did not wake: {reason}")
    if not (reasons or outcomes):
        reasons = ["No routine watches files."]
    return [{"about": path, "wakes": outcomes, "reasons": reasons}]


async def _explain_routine(intake: Intake, routine: Skill, globs: list[Glob], path: str) -> str:
    if not any(glob.matches(path) for glob in globs):
        reason = f"it watches only {', '.join(glob.text for glob in globs)}."
        return f"{reason} Hidden files never count." if Path(path).name.startswith(".") else reason
    if not os.path.isfile(path):
        return "there is no such file."
    status = os.stat(path)
    if await generated_items.filter_generated(
        intake.db, [generated_items.format_file_key(path, file_index.format_version(status))]
    ):
        return "Harken wrote this itself."
    return await explain_unwoken_match(intake, routine, status.st_ctime, "files")
