"""Running a command in the sandbox."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from harken.common import directories
from harken.common.errors import HarkenError, UnknownOutcomeError, describe_error
from harken.common.home import abbreviate_path
from harken.common.text import truncate_line
from harken.operations import path_policy, provenance, saved_files
from harken.operations.access_rules import is_withheld
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.processes import sandbox
from harken.processes.resource_limits import run_with_limits
from harken.security import protected_paths
from harken.security.targets import NamedTarget
from harken.skills.discovery import compute_digest
from harken.skills.skill import Skill
from harken.store import grants, skills
from harken.store.grants import GrantScope
from harken.store.result_details import ChangeType, build_changes

MAX_COMMAND_CHARACTERS = 20_000
MAX_HIDDEN_PATHS = 500

TimeoutSeconds = Annotated[int, Field(ge=1, le=600)]

_is_sandbox_verified = False


async def _find_sandbox_error() -> HarkenError | None:
    """Return why the sandbox is unusable, or None. After one success it is not probed again."""
    global _is_sandbox_verified
    error = None if _is_sandbox_verified else await asyncio.to_thread(sandbox.probe_sandbox)
    _is_sandbox_verified = error is None
    return error


async def _find_referenced_skills(context: Context, command: str) -> list[Skill]:
    """Return the loaded skills whose directories `command` mentions. Only these are mounted for it."""
    loaded_skills = [
        await skills.find_skill_by_path(context.journal.db, path) for path in provenance.list_skill_paths(context)
    ]
    return [
        skill
        for skill in loaded_skills
        if skill
        and skill.directory
        and (str(skill.directory) in command or abbreviate_path(skill.directory) in command)
    ]


def _describe_command(command: str, *, is_sandboxed: bool, has_network: bool) -> str:
    """Return `command` and its isolation, as the summary and the receipt show them."""
    quoted_command = f"`{truncate_line(command, 80)}`"
    if not is_sandboxed:
        return f"{quoted_command} with no sandbox"
    return f"{quoted_command} with the network on" if has_network else quoted_command


async def _assess_run_shell(context: Context, command: str, network: bool, seconds: int) -> Action:
    if not command.strip() or "\0" in command or len(command) > MAX_COMMAND_CHARACTERS:
        raise HarkenError(f"A command is a text of up to {MAX_COMMAND_CHARACTERS:,} characters.")
    sandbox_error = await _find_sandbox_error()
    summary = f"Run {_describe_command(command, is_sandboxed=sandbox_error is None, has_network=network)}"
    action = Action(Risk.WRITE, summary, command, source="a command's output")
    if sandbox_error:
        reason = f"it would run with all of your rights. {sandbox_error.cause} {sandbox_error.remediation.rstrip('.')}"
        return replace(action, risk=Risk.DESTRUCTIVE, reason=reason)
    if network:
        reason = "it could send whatever it can read to any address, local ones too"
        action = replace(action, risk=Risk.SENSITIVE, reason=reason, outgoing_text=command)
        if context.journal.taint:  # An exact command fixes no destination once untrusted text may have shaped it.
            return action
        target = NamedTarget(f"the command {command}")
        return replace(action, targets=(target,), grant_scope=GrantScope("exactly", (target.name,)))
    if referenced_skills := await _find_referenced_skills(context, command):
        versions = []
        for skill in referenced_skills:
            digest = await asyncio.to_thread(compute_digest, skill)
            versions.append(f"the scripts of {skill.name} (version {digest[:16]})")
        targets = tuple(map(NamedTarget, versions))
        action = replace(
            action,
            targets=targets,
            grant_scope=GrantScope("exactly", tuple(versions)),
            is_persistent=True,
            is_safe_unattended=True,
        )
        return replace(action, risk=Risk.SENSITIVE, reason="it runs a skill's own code, in the sandbox")
    return replace(action, is_safe_unattended=True)


async def _list_readable_roots(context: Context) -> list[Path]:
    """Return the resolved directories that the sandbox may read: those configured, saved, or granted to `read_file`."""
    file_settings = context.config.files
    routine_name = context.journal.run.routine
    read_grants = await grants.list_matching_grants(context.journal.db, routine_name, "read_file")
    routine_digest = (
        await asyncio.to_thread(compute_digest, context.routine) if read_grants and context.routine else None
    )
    granted_directories = [
        Path(directory)
        for grant in read_grants
        if grant.scope.kind == "folder" and grant.digest == routine_digest
        for directory in grant.scope.values
    ]
    candidates = (*file_settings.read, *file_settings.write, context.home.files, *granted_directories)
    roots = {Path(os.path.realpath(root)) for root in candidates if os.path.isdir(root)}
    return sorted(root for root in roots if not path_policy.find_forbidden_reason(context, root))


def _find_paths_to_hide(context: Context, roots: list[Path]) -> list[Path]:
    """Return the paths under `roots` that `read_file` would deny, and the special files and unreadable directories.

    Through a socket or a pipe, a command could act outside the sandbox.
    """
    protected_locations = {str(path) for path in path_policy.list_protected_paths(context)}
    hidden_paths = [Path(path) for path in protected_locations if path_policy.is_within(Path(path), roots)]
    hidden_paths += [root for root in roots if is_withheld(context, root, "read_file")]

    def is_hidden(entry: os.DirEntry[str]) -> bool:
        if entry.is_symlink():  # Its target is checked at its own path.
            return False
        is_special = not (entry.is_file() or entry.is_dir()) or (entry.is_dir() and not os.access(entry.path, os.R_OK))
        is_secret = entry.path in protected_locations or protected_paths.is_secret_name(entry.name)
        return is_special or is_secret or is_withheld(context, Path(entry.path), "read_file")

    for root in roots:
        hidden_paths += [Path(entry.path) for entry in directories.walk_directory(root, is_hidden) if is_hidden(entry)]
    return hidden_paths


def _collapse_hidden_paths(hidden_paths: list[Path]) -> set[Path]:
    """Return at most MAX_HIDDEN_PATHS paths that cover `hidden_paths`, using their ancestors if necessary.

    Each hidden path is a mount, and the number of mounts is limited.
    """
    collapsed_paths = set(hidden_paths)
    depth = max((len(path.parts) for path in hidden_paths), default=0)
    while len(collapsed_paths) > MAX_HIDDEN_PATHS:
        depth -= 1
        collapsed_paths = {Path(*path.parts[:depth]) for path in collapsed_paths}
    return collapsed_paths


@operation(
    _assess_run_shell,
    name="run_shell",
    capability="shell",
    replay_mode="assessed",
    timeout=None,
    repeatable=False,
    slow=True,
)
async def run_shell(context: Context, command: str, network: bool = False, seconds: TimeoutSeconds = 60) -> Result:
    """Run a shell command or script in a sandbox. It can read the owner's allowed folders, such as ~/Documents,
    and write only its work folder, where it starts. Files that it leaves there are saved for the owner, except
    under tmp/."""
    context.work_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    command_line = ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command]
    is_sandboxed = context.action.risk is not Risk.DESTRUCTIVE
    note = ""
    if is_sandboxed:
        roots = await _list_readable_roots(context)
        referenced_skills = await _find_referenced_skills(context, command)
        roots += [skill.directory for skill in referenced_skills if skill.directory]
        try:
            hidden_paths = await asyncio.to_thread(
                _find_paths_to_hide, context, [Path(os.path.realpath(root)) for root in roots]
            )
        except OSError as error:
            raise HarkenError(
                f"The allowed folders cannot be looked through: {describe_error(error)}", is_transient=True
            ) from None
        collapsed_paths = _collapse_hidden_paths(hidden_paths)
        if hidden_ancestors := sorted(map(abbreviate_path, collapsed_paths.difference(hidden_paths))):
            listing = truncate_line(", ".join(hidden_ancestors), 300)
            note = f"\n[Hidden whole, for the many guarded files in them: {listing}]"
        command_line = sandbox.wrap_command(
            command_line, context.work_directory, read=roots, hide=collapsed_paths, network=network, home=Path.home()
        )
    await saved_files.restore_working_copies(context)
    previous_versions = await asyncio.to_thread(saved_files.scan_work_directory, context)
    work_size_bytes = await asyncio.to_thread(directories.measure_directory_size, context.work_directory)
    is_over_limit = work_size_bytes > directories.MAX_WORK_DIRECTORY_BYTES
    outcome = await run_with_limits(command_line, context.work_directory, seconds, context.page_size)
    if outcome.limit_message and (network or not is_sandboxed):
        raise UnknownOutcomeError(f"{outcome.limit_message} Its output: {outcome.output}")
    if outcome.limit_message:
        return Result(f"{outcome.limit_message}\n{outcome.output}", "failed", failure="operation", echo=True)
    text = f"Exit code {outcome.exit_code}.\n{outcome.output}" if outcome.exit_code else outcome.output or "(no output)"
    description = _describe_command(command, is_sandboxed=is_sandboxed, has_network=network)
    receipt = "" if context.action.is_safe_unattended else f"Ran {description}"
    if receipt and outcome.exit_code:
        receipt = f"{receipt}, which failed with exit code {outcome.exit_code}"
    report = await _save_changes(context, previous_versions, was_trimmed=is_over_limit)
    if save_receipt := report.format_receipt():
        receipt = f"{receipt}; {save_receipt}" if receipt else save_receipt
        is_output_data = context.current_call.in_script or bool(context.skill and context.skill.steps)
        if not is_output_data:
            note += f"\n[{save_receipt}]"
    return Result(
        text + note,
        receipt=receipt,
        outside=context.action.source,
        echo=True,
        exit_code=outcome.exit_code or 0,
        details=build_changes(ChangeType.TRASHED) if report.trashed_paths else None,
    )


async def _save_changes(
    context: Context, previous_versions: dict[Path, str], *, was_trimmed: bool
) -> saved_files.SaveReport:
    """Save what a command changed. If `was_trimmed`, missing files were perhaps dropped for space and stay saved."""
    versions = await asyncio.to_thread(saved_files.scan_work_directory, context)
    changed_paths = [path for path, version in versions.items() if previous_versions.get(path) != version]
    report = await saved_files.save_outputs(context, changed_paths)
    if not was_trimmed:
        report.trashed_paths = await saved_files.trash_saved_files(context, previous_versions.keys() - versions.keys())
    return report
