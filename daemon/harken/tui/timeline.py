"""Render the entries of a conversation or of a run's timeline."""

from collections.abc import Sequence

from rich.console import RenderableType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from harken.common.text import format_count
from harken.rpc.schemas.runs import PlanJson
from harken.rpc.schemas.timeline import CallEntry, NoticeEntry, TimelineEntry
from harken.tui.formatting import (
    MUTED,
    format_compact_number,
    format_duration,
    format_short_time,
    get_status_icon,
    join_lines,
    join_with_dots,
)
from harken.tui.markdown import SafeMarkdown

MAX_ENTRY_CHARS = 20_000

Block = tuple[str, Content | RenderableType]  # The CSS classes and the content.
KeyedBlock = tuple[str, object, Block | None]  # A key, the data that the block was drawn from, and the block.


def render_plan(plan: PlanJson) -> Block:
    """Return a card with the goal of `plan` and the status of each task."""
    icon_states = {"open": "queued", "doing": "running", "dropped": "cancelled"}
    task_lines = (
        Content.assemble(
            get_status_icon(icon_states.get(task["state"], task["state"])), f" {task['id']}: {task['title']}"
        )
        for task in plan["tasks"]
    )
    return "card", join_lines([Content.assemble(("Plan  ", "bold"), (plan["goal"], MUTED)), *task_lines])


def _render_notice(entry: NoticeEntry, timezone: str) -> Block:
    notice = entry["notice"]
    title = notice["title"]
    body = notice["body"][:MAX_ENTRY_CHARS]
    if body.partition("\n")[0].strip() == title:
        body = body.removeprefix(title).strip()
    state = notice["verdict"] or ("" if notice["open"] or notice["kind"] == "message" else "closed")
    metadata = join_with_dots(
        format_short_time(notice["created"], timezone),
        f"notice {notice['id']}",
        state,
        notice["source"] and f"from {notice['source']}",
    )
    lines: list[Content | str] = [Content.styled(title, "bold"), Content.styled(metadata, MUTED)]
    if body:
        lines.append(body)
    if notice["answer"]:
        lines.append(Content.assemble(("You answered: ", MUTED), notice["answer"]))
    if entry["held"]:
        lines.append(Content.styled(f"Held back: {entry['held']}", MUTED))
    return f"card {notice['kind'] if notice['open'] else ''}", join_lines(lines)


def _render_call(entry: CallEntry, is_detailed: bool) -> Content:
    summary = entry["receipt"] or entry["about"]
    lines = [Content.assemble(get_status_icon(entry["status"]), f" {entry['operation']} ", (summary, MUTED))]
    if is_detailed:
        for decision in entry["decisions"]:
            description = join_with_dots(decision["verdict"], decision["rule"], decision["reason"])
            lines.append(Content.styled(f"  gate: {description}", MUTED))
    has_failed = entry["status"] != "ok"
    if entry["result"] and (has_failed or (is_detailed and not entry["receipt"])):
        lines.append(Content.styled(f"  {entry['result']}", "$error" if has_failed else MUTED))
    return join_lines(lines)


def render_entry(entry: TimelineEntry, timezone: str, *, is_detailed: bool = False) -> Block | None:
    """Return the block for `entry`, or None if it has nothing to display.

    `is_detailed` adds the gate's decisions, the results of calls, and the final text of quiet and notified runs.
    """
    match entry["kind"]:
        case "owner":
            return "owner", join_lines(
                [Content.styled(f"You · {format_short_time(entry['time'], timezone)}", MUTED), entry["text"]]
            )
        case "wake":
            return "step", Content.assemble(("⚑ ", "$secondary"), (entry["text"], "" if is_detailed else MUTED))
        case "notice":
            return _render_notice(entry, timezone)
        case "call":
            return "step", _render_call(entry, is_detailed)
        case "recalled":
            heading = Content.assemble(("◈ ", "$accent"), f"Recalled {format_count(entry['count'], 'item')}")
            return "step", join_lines(
                [heading, *(Content.styled(f"  {memory}", MUTED) for memory in entry["memories"])]
            )
        case "model" if entry["input"] or entry["output"]:
            usage_text = join_with_dots(
                f"{format_compact_number(entry['input'])} in",
                f"{format_compact_number(entry['output'])} out",
                format_duration(entry["seconds"]),
            )
            return "step", Content.assemble(("◇ ", "$accent"), (f"{entry['name']}  {usage_text}", MUTED))
        case "note":
            return "step", Content.styled(f"· {entry['text']}", MUTED)
        case "end" if entry["state"] != "done":
            return "card health", Content.assemble(
                get_status_icon(entry["state"]), " ", entry["text"][:MAX_ENTRY_CHARS]
            )
        case "end" if entry["text"] and (is_detailed or entry["outcome"] not in ("quiet", "notified")):
            return "answer", SafeMarkdown(entry["text"][:MAX_ENTRY_CHARS])
        case "words" if entry["text"]:
            return "answer", SafeMarkdown(entry["text"][:MAX_ENTRY_CHARS])
    return None


class BlockLog(VerticalScroll):
    """A scrollable list of keyed blocks. Only the blocks whose data has changed are rendered again."""

    def __init__(self) -> None:
        super().__init__(classes="log")
        self._displayed_blocks: dict[str, tuple[object, Static]] = {}

    async def show_blocks(self, blocks: Sequence[KeyedBlock]) -> None:
        """Display `blocks` in order, in place of the current ones."""
        blocks_by_key = {key: (data, block) for key, data, block in blocks if block}
        with self.app.batch_update():
            obsolete_keys = [key for key in self._displayed_blocks if key not in blocks_by_key]
            await self.remove_children([self._displayed_blocks.pop(key)[1] for key in obsolete_keys])
            for index, (key, (data, (classes, content))) in enumerate(blocks_by_key.items()):
                previous_data, widget = self._displayed_blocks.get(key) or (None, Static())
                if not widget.is_attached:
                    self.mount(widget, before=index if index < len(self.children) else None)
                if key not in self._displayed_blocks or previous_data != data:
                    widget.set_classes(classes).update(content)
                self._displayed_blocks[key] = (data, widget)

    async def show_placeholder(self, text: Content) -> None:
        """Replace all blocks with `text`."""
        await self.show_blocks([("note", text, ("empty", text))])
