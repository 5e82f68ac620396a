"""The Routines pane: routines, skills and invalid skill files."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content

from harken.common.errors import HarkenError, describe_error
from harken.common.home import abbreviate_path
from harken.common.text import format_count, truncate_line
from harken.rpc import methods
from harken.rpc.schemas.dashboard import Page, SkillPageRow
from harken.rpc.schemas.skills import SkillRow
from harken.tui.dialogs import ChoiceDialog
from harken.tui.formatting import (
    FILL,
    MUTED,
    Cell,
    format_relative_time,
    format_short_time,
    get_status_icon,
    join_lines,
    render_columns,
    render_hint,
)
from harken.tui.panes.list_detail import ListDetailPane

MAX_DISPLAYED_RUNS = 12


class RoutinesPane(ListDetailPane[SkillPageRow]):
    """The skill list, with actions that run, pause, dry-run and edit the selected skill."""

    ROW_HEIGHT = 2
    VIEWS: ClassVar = {
        "routines": "No routines yet. Press `n` and ask for something regular, or run `harken setup`.",
        "skills": "No skills yet. See `harken skills new` and `harken skills add`.",
        "problems": "Every skill loads.",
    }
    BINDINGS: ClassVar = [
        Binding("r", "run", "Run now", tooltip="Wake the routine now"),
        Binding("p", "pause", "Pause", tooltip="Switch it off, or on again"),
        Binding("t", "try", "Try", tooltip="A dry run on recent mail or files, with no effect"),
        Binding("e", "edit", "Edit", tooltip="Open its file in $EDITOR"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._skill: SkillRow | None = None  # The selected list row, until its details have loaded.

    def select_row(self, row: SkillPageRow | None, *, row_id: object = None, is_pinned: bool = True) -> None:
        self._skill = row
        super().select_row(row, row_id=row_id, is_pinned=is_pinned)

    async def fetch_page(self, offset: int, limit: int) -> Page[SkillPageRow]:
        return await self.app.call(
            methods.SKILLS_PAGE, offset=offset, limit=limit, which=self.view, words=self.search_input.value
        )

    def render_row(self, row: SkillPageRow, width: int) -> Sequence[Content]:
        state: str = row["state"]
        if state == "ready" and not row["enabled"]:
            state = "paused"
        elif state == "ready" and row["beat"] and row["beat"] != "ok":
            state = row["beat"]
        due = Cell(format_relative_time(row["next"]) if state == "ready" else state, MUTED)
        history = Content("").join(Content.styled(*get_status_icon(run_state)) for run_state in row["history"])
        description = (
            Cell(row["problems"][0], "$error", FILL) if row["problems"] else Cell(row["description"], MUTED, FILL)
        )
        return [
            render_columns(width, Cell(*get_status_icon(state)), Cell(row["name"], "bold", FILL), due),
            render_columns(width, Cell("", width=1), description, Cell(history)),
        ]

    async def load_details(self) -> None:
        requested_id = self.selected_id
        if not requested_id:
            self.details_panel.border_title = ""
            await self.details_log.show_placeholder(render_hint("A routine is a skill that wakes by itself."))
            return
        # Only a routine is opened without its row, and a routine's id is its name.
        name = self._skill["name"] if self._skill else requested_id
        skill = await self.app.call(methods.SKILL_DETAILS, name=name, path=self._skill["path"] if self._skill else None)
        if self.selected_id == requested_id:
            self._skill = skill
        self.details_panel.border_title = Content(skill["name"])
        next_wake = None
        if skill["next"]:
            next_wake = f"{format_short_time(skill['next'], self.app.timezone)}, {format_relative_time(skill['next'])}"
        fields = [
            *(("Wakes", wake) for wake in skill["wakes"]),
            ("Next", next_wake),
            ("Last", skill["last"]),
            ("File", abbreviate_path(skill["path"])),
        ]
        history = [
            Content.assemble(
                get_status_icon(run["display_state"]),
                (
                    f" {format_short_time(run['created'], self.app.timezone):>9}  {run['outcome'] or run['state']:<10}",
                    MUTED,
                ),
                truncate_line(run["woke"] or "", 60),
            )
            for run in reversed(skill["runs"][-MAX_DISPLAYED_RUNS:])
        ]
        blocks = {
            "about": ("head", Content(skill["description"])),
            "problems": ("card health", join_lines(skill["problems"])),
            "facts": (
                "head",
                join_lines(Content.assemble((f"{label:<7}", MUTED), text) for label, text in fields if text),
            ),
            "task": ("card", Content(skill["task"][:2000])),
            "runs": ("head", join_lines([Content.styled("Last runs", "bold"), *history] if history else [])),
        }
        await self.details_log.show_blocks([(key, block, block) for key, block in blocks.items() if block[1].plain])
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("run", "try", "pause", "edit"):
            return bool(self._skill and (self._skill["routine"] or action in ("pause", "edit")))
        return super().check_action(action, parameters)

    def action_run(self) -> None:
        assert self._skill
        self.app.call_in_background(
            lambda run_id: f"Run {run_id} has begun." if run_id else "Woken.",
            methods.RUN_ROUTINE,
            name=self._skill["name"],
        )

    def action_pause(self) -> None:
        assert self._skill
        name = self._skill["name"]
        should_enable = not self._skill["enabled"]
        if should_enable or not self._skill["routine"]:
            confirmation = f"{name} is switched {'on' if should_enable else 'off'}."
            self.app.call_in_background(confirmation, methods.ENABLE_SKILL, name=name, on=should_enable)
        else:
            self.app.call_in_background(f"{name} is paused.", methods.PAUSE_ROUTINE, name=name)

    def action_try(self) -> None:
        async def run_trial(name: str) -> None:
            report = await self.app.call(methods.TRY_SKILL, name=name, timeout=None)
            lines = [
                f"It would have woken {format_count(len(report['woken']), 'time')} in the last week.",
                *report["notes"],
            ]
            for wake_trial in report["tries"]:
                lines += [
                    "",
                    wake_trial["wake"],
                    *(f"  {call['verdict']}: {call['summary']}" for call in wake_trial["calls"]),
                ]
                lines += [f"  would tell you: {truncate_line(notice['body'], 400)}" for notice in wake_trial["notices"]]
                if wake_trial["failure"]:
                    lines.append(f"  failed: {wake_trial['failure']}")
            await self.app.push_screen_wait(ChoiceDialog(f"A dry run of {name}", join_lines(lines), {}))

        assert self._skill
        self.notify("Trying it, with no effect…", timeout=3)
        self.app.run_in_background(run_trial(self._skill["name"]))

    def action_edit(self) -> None:
        async def open_editor(path: str) -> None:
            editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
            with self.app.suspend():
                try:
                    subprocess.run([*shlex.split(editor), path])
                    return
                except (OSError, ValueError) as error:
                    cause = describe_error(error)
            raise HarkenError(f"{editor} cannot be started: {cause}", "Set $EDITOR.")

        assert self._skill
        self.app.run_in_background(open_editor(self._skill["path"]))
