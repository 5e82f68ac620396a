"""The Runs pane: the runs, and the timeline of each."""

from collections.abc import Sequence
from typing import ClassVar, Final

from textual.binding import Binding
from textual.content import Content

from harken.rpc import methods
from harken.rpc.schemas.dashboard import Page
from harken.rpc.schemas.runs import DetailedRunRow, UndoRow
from harken.rpc.schemas.timeline import RunTimeline
from harken.tui import timeline
from harken.tui.dialogs import ChoiceDialog
from harken.tui.formatting import (
    FILL,
    MUTED,
    Cell,
    format_compact_number,
    format_dollars,
    format_duration,
    format_short_time,
    get_status_icon,
    join_lines,
    join_with_dots,
    render_columns,
    render_hint,
)
from harken.tui.panes.list_detail import ListDetailPane

MAX_DISPLAYED_ENTRIES = 200

_PHASES: Final = ("queue", "model", "operations", "owner")


class RunsPane(ListDetailPane[DetailedRunRow]):
    """The run list, with actions that stop, undo and retry the selected run."""

    VIEWS: ClassVar = {
        "all": "No runs yet. `n` starts a chat.",
        "open": "Nothing is queued, running or waiting.",
        "failed": "No run has failed.",
        "owner": "You have not asked for anything yet. `n` starts a chat.",
    }
    BINDINGS: ClassVar = [
        Binding("x", "stop", "Stop", tooltip="Stop the run"),
        Binding("u", "undo", "Undo", tooltip="Reverse what the run did"),
        Binding("r", "retry", "Retry", tooltip="Let the run go on from its last step"),
        Binding("t", "thread", "Thread", tooltip="Open the run's thread"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._run: RunTimeline | None = None

    async def fetch_page(self, offset: int, limit: int) -> Page[DetailedRunRow]:
        return await self.app.call(
            methods.RUNS_PAGE, offset=offset, limit=limit, which=self.view, words=self.search_input.value
        )

    def render_row(self, row: DetailedRunRow, width: int) -> Sequence[Content]:
        title = Cell(
            f"↳ {row['title']}" if row["call"] else row["title"], MUTED if row["outcome"] == "quiet" else "", FILL
        )
        outcome = Cell(row["outcome"] or row["state"], MUTED, 10) if width > 60 else None
        start_time = Cell(format_short_time(row["created"], self.app.timezone), MUTED, 9, is_right_aligned=True)
        return [
            render_columns(
                width,
                Cell(*get_status_icon(row["display_state"])),
                Cell(str(row["id"]), MUTED),
                title,
                outcome,
                start_time,
            )
        ]

    async def load_details(self) -> None:
        run = await self.app.call(methods.TIMELINE, run=self.selected_id) if self.selected_id else None
        self._run = run
        self.details_panel.border_title = Content(f"Run {run['id']}" if run else "")
        self.refresh_bindings()
        if not run:
            hint = render_hint("Each run's steps are shown here, with the gate's decisions.")
            await self.details_log.show_placeholder(hint)
            return
        usage_text = join_with_dots(
            run["tokens"] and f"{format_compact_number(run['tokens'])} tokens",
            format_dollars(run["dollars"]),
            run["versions"].get("model"),
        )
        durations = [(phase, run["seconds"][phase]) for phase in _PHASES]
        durations_text = join_with_dots(
            *(f"{phase} {format_duration(seconds)}" for phase, seconds in durations if seconds >= 0.05)
        )
        detail_lines = [join_with_dots(durations_text, usage_text), run["mark"] and f"Outside text: {run['mark']}"]
        heading = Content.assemble(
            get_status_icon(run["display_state"]),
            (f" {join_with_dots(run['outcome'] or run['state'], run['category'])}", "bold"),
        )
        summary = join_lines([heading, *(Content.styled(line, MUTED) for line in detail_lines if line)])
        blocks: list[timeline.KeyedBlock] = [
            ("head", summary, ("head", summary)),
            ("plan", run["plan"], timeline.render_plan(run["plan"]) if run["plan"] else None),
        ]
        if len(run["entries"]) > MAX_DISPLAYED_ENTRIES:
            blocks.append(
                ("more", run["id"], ("step", render_hint(f"`harken why {run['id']}` has the earlier steps.")))
            )
        for entry in run["entries"][-MAX_DISPLAYED_ENTRIES:]:
            blocks.append((entry["key"], entry, timeline.render_entry(entry, self.app.timezone, is_detailed=True)))
        await self.details_log.show_blocks(blocks)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        state = self._run["state"] if self._run else None
        effects = self._run["effects"] if self._run else []
        availability = {
            "stop": state in ("queued", "running", "waiting"),
            "retry": state in ("failed", "cancelled"),
            "undo": any(not effect["undone"] for effect in effects),
            "thread": bool(state),
        }
        return availability.get(action, super().check_action(action, parameters))

    def action_stop(self) -> None:
        assert self._run
        self.app.call_in_background("Stopped.", methods.STOP, id=self._run["id"])

    def action_retry(self) -> None:
        assert self._run
        self.app.call_in_background("It is queued again.", methods.RETRY, id=self._run["id"])

    async def action_thread(self) -> None:
        assert self._run
        await self.app.show_pane("inbox", self._run["thread"])

    def action_undo(self) -> None:
        def render_undo_rows(rows: list[UndoRow]) -> Content:
            return join_lines(
                Content.assemble((f"{row['state']}: ", MUTED), join_with_dots(row["effect"], row["why"]))
                for row in rows
            )

        async def confirm_and_undo(run_id: int) -> None:
            effects = render_undo_rows(await self.app.call(methods.UNDO, id=run_id, dry=True))
            if await self.app.push_screen_wait(
                ChoiceDialog(f"Undo run {run_id}?", effects, {"y": "Undo"}, is_destructive=True)
            ):
                results = render_undo_rows(await self.app.call(methods.UNDO, id=run_id, timeout=None))
                await self.app.push_screen_wait(ChoiceDialog(f"Run {run_id}", results, {}))

        assert self._run
        self.app.run_in_background(confirm_and_undo(self._run["id"]))
