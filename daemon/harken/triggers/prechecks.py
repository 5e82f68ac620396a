"""Pre-checks: a routine's script, which runs in the sandbox on each wake and decides whether the wake proceeds."""

import asyncio
import json
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.parts.part import Part
from harken.processes import sandbox
from harken.processes.resource_limits import run_with_limits
from harken.security import protected_paths
from harken.security.taint import Taint
from harken.skills.discovery import compute_digest
from harken.skills.hooks import Check
from harken.skills.skill import Skill
from harken.store import Sql, grants, heartbeats, notices, poll_cursors, precheck_queue
from harken.store.grants import Grant, GrantScope
from harken.store.notice_details import ApprovalTerms, NoticeDetails
from harken.store.wakes import Wake
from harken.triggers import routing
from harken.triggers.intake import Intake

GRANT_OPERATION = "check"  # The operation name in a pre-check's grant.
MAX_OUTPUT_SIZE = 20_000
MAX_PREVIEW_CHARACTERS = 3000  # Of the script, in its approval request.

_INTERPRETERS = {".py": "python3", ".js": "node"}
# These files are outside the sandbox, so that the script cannot replace them with links.
_REDIRECT_COMMAND = 'exec "$@" <"$0/wake" 2>"$0/errors"'


class _State(TypedDict, total=False):
    """What a pre-check stores between wakes."""

    asked: int  # The id of the latest approval notice.
    output: str | None  # What the script last printed, or None if it ended the wake.


def create_prechecks(intake: Intake) -> list[PreCheck]:
    """Return a component for each active routine that has a pre-check."""
    return [PreCheck(intake, routine.name) for routine in intake.routines.values() if routine.check]


async def release_unchecked_wakes(tx: Sql, intake: Intake) -> None:
    """Drop orphaned queue entries, and admit the queued wakes of active routines that no longer have a pre-check."""
    await precheck_queue.drop_orphans(tx)
    for routine_name in await precheck_queue.list_routine_names(tx):
        while True:
            routine = intake.routines.get(routine_name)
            if not routine or routine.check:
                break
            queued_wakes = await precheck_queue.get_oldest_wakes(tx, routine_name)
            if not queued_wakes:
                break
            for entry_id, wake in queued_wakes.items():
                await precheck_queue.remove_entry(tx, entry_id)
                await routing.admit_wake(tx, intake.config, routine, wake)


class PreCheck(Part):
    """Runs one routine's pre-check on each of its queued wakes, and admits those that pass."""

    def __init__(self, intake: Intake, routine_name: str) -> None:
        super().__init__(f"check:{routine_name}")
        self._intake = intake
        self._routine_name = routine_name
        self._detail: str | None = None  # The heartbeat text, or None while the pre-check is failing.

    def on_store_changed(self) -> None:
        self.signal.set()

    async def run(self) -> None:
        heartbeat = await heartbeats.find_heartbeat(self._intake.db, self.name)
        self._detail = None if heartbeat and heartbeat.state == "failed" else "Ready."
        while True:
            routine = self._intake.routines.get(self._routine_name)
            queued_wakes = await precheck_queue.get_oldest_wakes(self._intake.db, self._routine_name)
            if routine and routine.check and queued_wakes:
                is_processed = await self._process_wakes(routine, routine.check, queued_wakes)
                if is_processed:
                    continue
            await self._record_heartbeat()
            await self.signal.wait()

    async def _record_heartbeat(self, timeout: float = 60) -> None:
        if self._detail:
            await self._intake.health.beat(self.name, self._detail, timeout)

    async def _process_wakes(self, routine: Skill, check: Check, queued_wakes: dict[int, Wake]) -> bool:
        """Check and dequeue each of `queued_wakes`. Return False if they must wait for the owner's approval."""
        state = cast(_State, await poll_cursors.get_state(self._intake.db, self.name))
        for entry_id, wake in queued_wakes.items():
            try:
                if not await self._ensure_approval(routine, check, state):
                    if self._detail:
                        self._detail = "Waiting for your approval."
                    return False
                await self._record_heartbeat(check.timeout + 60)
                output = await self._run_script(routine, check, wake)
            except HarkenError as error:
                self._detail = None
                remediation = "Until it works, timed wakes are skipped and others go on unchecked."
                await self._intake.health.report_failure(self.name, str(error), remediation)
                admitted_wake = None if wake.trigger == "timer" else _attach_output(wake, "", routine)
            else:
                self._detail = "Ready."
                is_unchanged = wake.trigger == "timer" and output and output == state.get("output")
                admitted_wake = None if output is None or is_unchanged else _attach_output(wake, output, routine)
                state["output"] = output
            async with self._intake.write_transaction() as tx:
                await precheck_queue.remove_entry(tx, entry_id)
                await poll_cursors.save_state(tx, self.name, state)
                if admitted_wake:
                    await routing.admit_wake(tx, self._intake.config, routine, admitted_wake)
                elif self._detail:
                    await heartbeats.update_detail(
                        tx, heartbeats.format_routine_name(routine.name), "Its pre-check found nothing."
                    )
        return True

    async def _ensure_approval(self, routine: Skill, check: Check, state: _State) -> bool:
        """Return whether the script has a grant, and request one if no request is open. Raise HarkenError if denied.

        Both a grant and a denial last until any file of the skill changes.
        """
        db = self._intake.db
        script = _resolve_script(routine, check)
        digest = await asyncio.to_thread(compute_digest, routine)
        routine_grants = await grants.list_matching_grants(db, routine.name, GRANT_OPERATION)
        if any(grant.digest == digest for grant in routine_grants):
            return True
        previous_request = await notices.get_notice(db, state["asked"]) if "asked" in state else None
        if (
            previous_request
            and previous_request.details.approval
            and previous_request.details.approval.digest == digest
        ):
            if previous_request.verdict == "denied":
                raise HarkenError(f"You denied its script {check.script}.", "Change the skill to be asked again.")
            if previous_request.is_open:
                return False
        grant = Grant(GRANT_OPERATION, GrantScope("exactly", (check.script,)), None, routine.name, digest)
        terms = ApprovalTerms(grant=grant, is_persistent=True, risk="sensitive", digest=digest)
        details = NoticeDetails(approval=terms, expires_at=time.time() + self._intake.config.gate.expire)
        async with self._intake.write_transaction() as tx:
            if previous_request:
                await notices.close_notice(tx, previous_request.id)
            title = f"May {routine.name} run {check.script}?"
            body = _format_approval_request(routine, check, script)
            taint = Taint(f"the script {check.script}")
            notice = await notices.add_notice(tx, "approval", title, body, taint=taint, details=details)
            state["asked"] = notice.id
            await poll_cursors.save_state(tx, self.name, state)
        return False

    async def _run_script(self, routine: Skill, check: Check, wake: Wake) -> str | None:
        """Return the script's output for `wake`, or None if it rejects the wake. Raise HarkenError if it fails."""
        script = _resolve_script(routine, check)
        interpreter = [] if os.access(script, os.X_OK) else [_INTERPRETERS.get(script.suffix, "bash")]
        readable_paths = [*filter(None, [routine.directory, self._find_readable_file(wake)])]
        with tempfile.TemporaryDirectory(prefix="harken-", ignore_cleanup_errors=True) as temporary_directory:
            work_directory = Path(temporary_directory, "work")
            work_directory.mkdir()
            script_input = {**wake.payload.serialize(), "trigger": wake.trigger, "text": wake.text}
            Path(temporary_directory, "wake").write_text(json.dumps(script_input))
            command = sandbox.wrap_command(
                [*interpreter, str(script)], work_directory, read=readable_paths, network=check.network
            )
            result = await run_with_limits(
                ["/bin/sh", "-c", _REDIRECT_COMMAND, temporary_directory, *command],
                work_directory,
                check.timeout,
                MAX_OUTPUT_SIZE,
            )
            stderr = Path(temporary_directory, "errors").read_bytes()[-400:].decode(errors="replace").strip()
        if result.limit_message:
            raise HarkenError(f"{check.script} did not finish. {result.limit_message}")
        # A crash also exits with 1, but writes to stderr.
        if result.exit_code == 0 or (result.exit_code == 1 and not stderr):
            return None if result.exit_code else result.output.strip()
        if sandbox_error := await asyncio.to_thread(sandbox.probe_sandbox):
            raise sandbox_error
        raise HarkenError(f"{check.script} ended with code {result.exit_code}. {truncate_line(stderr, 400)}")

    def _find_readable_file(self, wake: Wake) -> Path | None:
        """Return the file that caused `wake` if `read_file` could read it without approval, and otherwise None."""
        if wake.trigger != "files" or not wake.file_path:
            return None
        config = self._intake.config
        file = Path(os.path.realpath(wake.file_path))
        rules = [
            rule for rule in (*config.gate.deny, *config.gate.ask) if rule.matches_call("read_file", self._routine_name)
        ]
        if any(not rule.target or rule.matches_target_or_lookalike(str(file)) for rule in rules) or not file.is_file():
            return None
        is_readable = any(
            file.is_relative_to(os.path.realpath(root)) for root in (*config.files.read, *config.files.write)
        )
        is_private = protected_paths.is_within_ignoring_case(file, self._intake.home.private_paths)
        return file if is_readable and not is_private and not protected_paths.is_secret_path(file, file.parts) else None


def _resolve_script(routine: Skill, check: Check) -> Path:
    if routine.directory is None:
        raise HarkenError("A skill with a script needs a folder.", f"Move it to {routine.name}/SKILL.md.")
    script = Path(os.path.realpath(routine.directory / check.script))
    if not (script.is_relative_to(routine.directory) and script.is_file() and os.access(script, os.R_OK)):
        raise HarkenError(f"There is no readable script {check.script} in {routine.directory}.")
    return script


def _format_approval_request(routine: Skill, check: Check, script: Path) -> str:
    with script.open(errors="replace") as file:
        text = file.read(MAX_PREVIEW_CHARACTERS + 1)
    lines = text[:MAX_PREVIEW_CHARACTERS].splitlines()
    if len(text) > MAX_PREVIEW_CHARACTERS:
        lines.append("…")
    preview = "\n".join(f"│ {line}" for line in lines)
    network_warning = "It has the network, so it could send that to any address, local ones too."
    return (
        f"The routine {routine.name} wants to run {script} before each wake.\n\n{preview}\n\n"
        "In the sandbox it sees the skill's folder and what woke the routine. "
        f"{network_warning if check.network else 'It has no network.'} A yes stands until the skill is changed."
    )


def _attach_output(wake: Wake, output: str, routine: Skill) -> Wake:
    payload = replace(wake.payload, check_output=output)
    if not output:
        return replace(wake, payload=payload)
    payload = replace(payload, taint=wake.taint or Taint(f"the pre-check of {routine.name}"), is_public=False)
    return replace(wake, text=f"{wake.text}\n\nThe pre-check says:\n{output}", payload=payload, is_untrusted=True)
