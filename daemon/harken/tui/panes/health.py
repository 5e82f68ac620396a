"""The Health pane: every heartbeat, and the model usage by day and by routine."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content

from harken.rpc import methods
from harken.rpc.schemas.dashboard import Page
from harken.rpc.schemas.status import HeartbeatJson, UsageRow
from harken.tui import charts
from harken.tui.dialogs import ChoiceDialog
from harken.tui.formatting import (
    FILL,
    MUTED,
    Cell,
    format_compact_number,
    format_dollars,
    format_relative_time,
    get_status_icon,
    join_lines,
    join_with_dots,
    render_columns,
    render_hint,
    to_local_datetime,
)
from harken.tui.panes.base import Pane, SizedText
from harken.tui.reloader import Reloader
from harken.tui.virtual_list import VirtualList, slice_page

CHART_DAYS = 14


class HeartbeatRow(HeartbeatJson):
    """A heartbeat in the list, where its name is its id."""

    id: str


class HealthPane(Pane):
    """The heartbeat list, failing ones first, above two charts of tokens or cost."""

    BINDINGS: ClassVar = [
        Binding("c", "measure", "Tokens or cost", tooltip="Switch what the charts show"),
        Binding("d", "doctor", "Doctor", tooltip="Try the model, the accounts and the surfaces"),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._heartbeats: list[HeartbeatRow] = []
        self._usage_rows: list[UsageRow] = []
        self._is_showing_cost = False
        self._heartbeat_list = VirtualList(self._fetch_page, self._render_heartbeat)
        self._reloader = Reloader(self, self._load_data, lambda error: self._heartbeat_list.set_placeholder(str(error)))

    def compose(self) -> ComposeResult:
        with Vertical(self._heartbeat_list, id="beats", classes="panel") as panel:
            panel.border_title = "Heartbeats"
        with Horizontal(id="charts"):
            yield SizedText(self._render_daily_chart, id="by-day", title="By day")
            yield SizedText(self._render_routine_chart, id="by-routine", title=f"By routine, {CHART_DAYS} days")

    def reload(self) -> None:
        self._reloader()

    async def _load_data(self) -> None:
        status, usage = await asyncio.gather(
            self.app.call(methods.STATUS), self.app.call(methods.USAGE, days=CHART_DAYS)
        )
        heartbeats: list[HeartbeatRow] = [{"id": heartbeat["name"], **heartbeat} for heartbeat in status["heartbeats"]]
        self._heartbeats = sorted(heartbeats, key=lambda heartbeat: heartbeat["state"] == "ok")
        self._usage_rows = usage["days"]
        self._heartbeat_list.reload()
        self.query(SizedText).refresh()

    async def _fetch_page(self, offset: int, limit: int) -> Page[HeartbeatRow]:
        return slice_page(self._heartbeats, offset, limit)

    def _render_heartbeat(self, heartbeat: HeartbeatRow, width: int) -> Sequence[Content]:
        is_healthy = heartbeat["state"] == "ok"
        cells = [
            Cell(*get_status_icon("active" if is_healthy else heartbeat["state"])),
            Cell(heartbeat["name"], "" if is_healthy else "bold $error", 24 if width < 100 else 34),
            Cell(heartbeat["detail"], MUTED if is_healthy else "", FILL),
            Cell(format_relative_time(heartbeat["beat"]), MUTED, 7, is_right_aligned=True),
        ]
        if width > 100:
            due_text = f"next {format_relative_time(heartbeat['due'])}" if heartbeat["due"] else ""
            cells.append(Cell(due_text, MUTED, 12, is_right_aligned=True))
        return [render_columns(width, *cells)]

    def _sum_usage(self, key: Literal["day", "routine"]) -> defaultdict[str, float]:
        sums = defaultdict[str, float](float)
        for row in self._usage_rows:
            sums[row[key]] += (row["dollars"] or 0) if self._is_showing_cost else row["input"] + row["output"]
        return sums

    def _format_amount(self, value: float) -> str:
        return format_dollars(value) if self._is_showing_cost else format_compact_number(value)

    def _render_daily_chart(self, width: int, height: int) -> Content:
        today = to_local_datetime(time.time(), self.app.timezone)
        sums = self._sum_usage("day")
        days = [today - timedelta(days=days_ago) for days_ago in reversed(range(CHART_DAYS))]
        values = [sums[f"{day:%F}"] for day in days]
        unit = "" if self._is_showing_cost else " tokens"
        heading = Content.assemble(
            (self._format_amount(sum(values)) + unit, "bold"),
            (f" · at most {self._format_amount(max(values))} a day", MUTED),
        )
        bars = charts.render_bars(values, ["$primary"] * (CHART_DAYS - 1) + ["$accent"], width, max(1, height - 2))
        return join_lines([heading, *bars, charts.render_axis([f"{day.day:<2}" for day in days], width)])

    def _render_routine_chart(self, width: int, height: int) -> Content:
        top_routines = sorted(self._sum_usage("routine").items(), key=lambda item: item[1], reverse=True)[:height]
        if not top_routines or not top_routines[0][1]:
            return render_hint("Nothing was spent. Harken calls no model at rest.")
        gauge_width = max(4, width // 2 - 8)
        return join_lines(
            render_columns(
                width,
                Cell(name or "you", width=FILL),
                Cell(charts.render_gauge(value / top_routines[0][1], gauge_width, "$secondary")),
                Cell(self._format_amount(value), MUTED, 6, is_right_aligned=True),
            )
            for name, value in top_routines
        )

    def on_virtual_list_chosen(self, event: VirtualList.Chosen[HeartbeatRow]) -> None:
        heartbeat = event.row
        times = join_with_dots(
            f"{heartbeat['state']} since {format_relative_time(heartbeat['since'])}",
            heartbeat["due"] and f"next {format_relative_time(heartbeat['due'])}",
        )
        body = join_lines([Content.styled(times, MUTED), heartbeat["detail"], render_hint(heartbeat["fix"])])
        self.app.push_screen(ChoiceDialog(heartbeat["name"], body, {}))

    def action_measure(self) -> None:
        self._is_showing_cost = not self._is_showing_cost
        self.query(SizedText).refresh()

    def action_doctor(self) -> None:
        async def run_doctor() -> None:
            findings = await self.app.call(methods.DOCTOR, timeout=None)
            rows = (
                Content.assemble(
                    get_status_icon({"warning": "unknown"}.get(finding["state"], finding["state"])),
                    (f" {finding['name']} ", "bold"),
                    (f"{finding['detail']} {finding['fix']}", MUTED),
                )
                for finding in findings
            )
            await self.app.push_screen_wait(ChoiceDialog("Doctor", join_lines(rows), {}))

        self.notify("Checking…", timeout=3)
        self.app.run_in_background(run_doctor())
