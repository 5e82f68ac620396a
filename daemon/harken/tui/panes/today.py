"""The Today pane: heartbeats and today's usage, above pending notices, upcoming jobs and recent activity."""

import asyncio
import textwrap
import time
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget

from harken.common.text import format_count
from harken.rpc import methods
from harken.rpc.schemas.dashboard import ActivityRow, Page, PendingNoticeRow, TodayReport, UpcomingJobRow
from harken.rpc.schemas.status import BudgetUsage, HeartbeatJson
from harken.tui import charts
from harken.tui.formatting import (
    FILL,
    MUTED,
    Cell,
    format_compact_number,
    format_dollars,
    format_relative_time,
    format_short_time,
    get_status_icon,
    join_lines,
    join_with_dots,
    render_columns,
    to_local_datetime,
)
from harken.tui.panes.base import Pane, SizedText
from harken.tui.reloader import Reloader
from harken.tui.virtual_list import IdentifiedRow, RowRenderer, VirtualList, slice_page

_EMPTY_TEXTS = {
    "needs": "Nothing needs you. `n` starts a chat.",
    "coming": "Nothing is planned. Press `n` and ask for a reminder, or for something every morning.",
    "happened": "Nothing yet. What Harken tells you and does for you will be listed here.",
}


def _build_list[RowT: IdentifiedRow](
    name: str, get_rows: Callable[[], list[RowT]], render_row: RowRenderer[RowT]
) -> VirtualList[RowT]:
    async def fetch_page(offset: int, limit: int) -> Page[RowT]:
        return slice_page(get_rows(), offset, limit)

    return VirtualList(fetch_page, render_row, _EMPTY_TEXTS[name], id=name)


def _build_panel(row_list: Widget, title: str) -> Vertical:
    panel = Vertical(row_list, id=f"{row_list.id}-panel", classes="panel")
    panel.border_title = title
    return panel


class TodayPane(Pane):
    """The dashboard's first pane. Activating a row opens its thread, run or routine."""

    BINDINGS: ClassVar = [
        Binding("n", "app.converse", "New chat"),
        Binding("x", "cancel", "Cancel reminder", tooltip="Cancel the reminder under the cursor"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._report: TodayReport = {"needs": [], "coming": [], "happened": [], "hours": []}
        self._heartbeat_rows: list[HeartbeatJson] = []
        self._usage: BudgetUsage | None = None  # None until the first read has finished.
        self._notice_list = _build_list("needs", lambda: self._report["needs"], self._render_notice)
        self._job_list = _build_list("coming", lambda: self._report["coming"], self._render_job)
        self._activity_list = _build_list("happened", lambda: self._report["happened"], self._render_activity)
        self._reloader = Reloader(self, self._load_data, lambda error: self._notice_list.set_placeholder(str(error)))

    def compose(self) -> ComposeResult:
        with Horizontal(id="strip"):
            yield SizedText(self._render_heartbeats, id="heartbeats", title="Heartbeats")
            yield SizedText(self._render_hourly_runs, id="hours", title="Runs today")
            yield SizedText(self._render_usage, id="spending", title="Spent today")
        yield _build_panel(self._notice_list, "Needs you")
        with Horizontal(id="day"):
            yield _build_panel(self._job_list, "Coming up")
            yield _build_panel(self._activity_list, "What happened")

    def reload(self) -> None:
        self._reloader()

    async def _load_data(self) -> None:
        self._report, status, usage = await asyncio.gather(
            self.app.call(methods.TODAY), self.app.call(methods.STATUS), self.app.call(methods.USAGE, days=1)
        )
        self._heartbeat_rows = status["heartbeats"]
        self._usage = usage["today"]
        self._notice_list.styles.height = max(1, len(self._report["needs"]))
        for row_list in self.query(VirtualList):
            row_list.reload()
        self.query(SizedText).refresh()

    def _render_heartbeats(self, width: int, height: int) -> Content:
        """Return one icon for each heartbeat above their names, with the failing ones first."""
        if not self._heartbeat_rows:
            return Content()
        heartbeats = sorted(self._heartbeat_rows, key=lambda heartbeat: heartbeat["state"] == "ok")
        healthy_count = sum(heartbeat["state"] == "ok" for heartbeat in heartbeats)
        icons = [
            get_status_icon("active" if heartbeat["state"] == "ok" else heartbeat["state"]) for heartbeat in heartbeats
        ]
        icon_strip = Content(" " if len(heartbeats) * 2 < width - 14 else "").join(
            Content.styled(*icon) for icon in icons[:width]
        )
        heading = render_columns(
            width, Cell(icon_strip, width=FILL), Cell(f"{healthy_count} of {len(heartbeats)} well", MUTED)
        )
        failing_lines = [
            render_columns(width, Cell(heartbeat["name"], "$error"), Cell(heartbeat["detail"], MUTED, FILL))
            for heartbeat in heartbeats[: len(heartbeats) - healthy_count]
        ]
        names = join_with_dots(
            *(
                heartbeat["name"].removeprefix("routine:")
                for heartbeat in heartbeats[len(heartbeats) - healthy_count :][:60]
            )
        )
        name_lines = [
            Content.styled(line.strip("· "), MUTED) for line in textwrap.wrap(names, width, break_on_hyphens=False)
        ]
        return join_lines([heading, *failing_lines, *name_lines][:height])

    def _render_hourly_runs(self, width: int, height: int) -> Content:
        if not self._usage:
            return Content()
        rows_by_hour = {min(row["hour"], 23): row for row in self._report["hours"]}
        run_count = sum(row["runs"] for row in self._report["hours"])
        quiet_count = sum(row["quiet"] for row in self._report["hours"])
        failed_count = sum(row["failed"] for row in self._report["hours"])
        current_hour = to_local_datetime(time.time(), self.app.timezone).hour
        colors = ["$primary"] * 24
        colors[current_hour] = "$accent"
        for hour_index in range(24):
            if hour_index in rows_by_hour and rows_by_hour[hour_index]["failed"]:
                colors[hour_index] = "$error"
        run_counts = [rows_by_hour[hour_index]["runs"] if hour_index in rows_by_hour else 0 for hour_index in range(24)]
        bars = charts.render_bars(run_counts, colors, width, max(1, height - 2))
        summary = join_with_dots(
            format_count(run_count, "run"),
            quiet_count and f"{quiet_count:,} quiet",
            failed_count and f"{failed_count:,} failed",
        )
        return join_lines(
            [Content(summary), *bars, charts.render_axis([f"{hour_index:<5}" for hour_index in range(24)], width)][
                :height
            ]
        )

    def _render_usage(self, width: int, height: int) -> Content:
        if not self._usage:
            return Content()
        usage = self._usage
        lines = []
        for used_amount, limit, format_amount, unit in (
            (usage["dollars"], usage["most_dollars"], format_dollars, ""),
            (usage["tokens"], usage["most_tokens"], format_compact_number, " tokens"),
        ):
            ratio = used_amount / limit if limit else 1
            amount = Content.assemble(
                (format_amount(used_amount), "bold"), (f" of {format_amount(limit)}{unit}", MUTED)
            )
            if height < 4:
                lines.append(
                    render_columns(width, Cell(amount, width=18), Cell(charts.render_gauge(ratio, max(0, width - 19))))
                )
            else:
                lines += [
                    render_columns(width, Cell(amount, width=FILL), Cell(f"{ratio:.0%}", MUTED)),
                    charts.render_gauge(ratio, width),
                ]
        return join_lines([*lines, Content.styled(format_count(usage["calls"], "model call"), MUTED)][:height])

    def _render_notice(self, notice: PendingNoticeRow, width: int) -> Sequence[Content]:
        routine = Cell(notice["routine"] or "", MUTED) if width > 90 else None
        age = Cell(format_relative_time(notice["created"]), MUTED, 8, is_right_aligned=True)
        return [
            render_columns(
                width, Cell(*get_status_icon(notice["kind"])), Cell(notice["title"], width=FILL), routine, age
            )
        ]

    def _render_job(self, job: UpcomingJobRow, width: int) -> Sequence[Content]:
        if job["routine"]:
            icon = ("↻", "$secondary")
        elif job["awaits"]:
            icon = ("◇", "$warning")
        else:
            icon = ("◷", "$accent")
        due = Cell(format_short_time(job["due"], self.app.timezone), MUTED, 9, is_right_aligned=True)
        time_remaining = Cell(format_relative_time(job["due"]), MUTED, 7, is_right_aligned=True) if width > 50 else None
        return [
            render_columns(width, due, Cell(*icon), Cell(job["routine"] or job["text"], width=FILL), time_remaining)
        ]

    def _render_activity(self, entry: ActivityRow, width: int) -> Sequence[Content]:
        timestamp = Cell(format_short_time(entry["time"], self.app.timezone), MUTED, 9, is_right_aligned=True)
        routine = Cell(entry["routine"] or "", MUTED) if width > 60 else None
        return [
            render_columns(
                width, timestamp, Cell(*get_status_icon(entry["state"])), Cell(entry["title"], width=FILL), routine
            )
        ]

    def on_virtual_list_moved(self) -> None:
        self.refresh_bindings()

    async def on_virtual_list_chosen(
        self, event: VirtualList.Chosen[PendingNoticeRow | UpcomingJobRow | ActivityRow]
    ) -> None:
        row = event.row
        if "due" in row:
            if row["routine"]:
                await self.app.show_pane("routines", row["routine"])
        elif "run" in row and row["run"] and row["routine"]:
            await self.app.show_pane("runs", row["run"])
        else:
            await self.app.show_pane("inbox", row["thread"])

    def _get_selected_reminder(self) -> UpcomingJobRow | None:
        """Return the job under the cursor if the job list has the focus and the job is not a routine's."""
        job = self._job_list.current_row
        return job if self._job_list.has_focus and job and not job["routine"] else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "cancel" or bool(self._get_selected_reminder())

    def action_cancel(self) -> None:
        from harken.tui.dialogs import ChoiceDialog

        async def confirm_and_cancel(job: UpcomingJobRow) -> str | None:
            body = Content.assemble((f"{format_short_time(job['due'], self.app.timezone)}  ", MUTED), job["text"])
            if await self.app.push_screen_wait(
                ChoiceDialog("Cancel this reminder?", body, {"y": "Cancel it"}, is_destructive=True)
            ):
                return f"Cancelled: {await self.app.call(methods.CANCEL_REMINDER, id=job['id'])}"
            return None

        if job := self._get_selected_reminder():
            self.app.run_in_background(confirm_and_cancel(job))
