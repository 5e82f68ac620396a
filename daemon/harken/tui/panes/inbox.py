"""The Inbox pane: the threads, and the conversation in each."""

import os
import re
from collections.abc import Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Button, Input

from harken.common.errors import HarkenError
from harken.rpc import methods
from harken.rpc.schemas.dashboard import Page, ThreadRow
from harken.rpc.schemas.events import FollowEvent
from harken.rpc.schemas.notices import NoticeJson
from harken.rpc.schemas.timeline import Conversation, ConversationRun, TimelineEntry
from harken.tui import timeline
from harken.tui.dialogs import ChoiceDialog, InputDialog, create_button
from harken.tui.formatting import (
    FILL,
    MUTED,
    Cell,
    format_short_time,
    get_status_icon,
    join_with_dots,
    render_columns,
    render_hint,
)
from harken.tui.markdown import SafeMarkdown
from harken.tui.panes.list_detail import ListDetailPane
from harken.tui.reloader import Reloader

_KEYS_BY_ANSWER = {"yes": "y", "always": "A", "no": "n"}  # Pressing `a` twice must not create a grant.
HISTORY_PAGE_SIZE = 30  # The runs and notices loaded at first, and again with each `earlier` action.

_MARKUP_PATTERN = re.compile(r"(?m)\*\*|`|^[│|#].*")
_NEW_CHAT_HINT = """Ask anything, or try:

`remind me in 20 minutes to stretch`
`every friday at 5pm, sum up my notes`

`^o` attaches a file."""


class InboxPane(ListDetailPane[ThreadRow]):
    """The thread list, and the selected thread's conversation with its answer buttons and a text input."""

    ROW_HEIGHT = 2
    VIEWS: ClassVar = {
        "all": "No notices yet. `n` starts a chat.",
        "open": "You have read and answered everything.",
        "held": "Nothing was held back by quiet hours or the day's allowance.",
    }
    BINDINGS: ClassVar = [
        Binding("n", "new", "New", tooltip="Start a new chat"),
        Binding("a", "decide", "Decide", tooltip="See an approval whole, and approve or deny it"),
        Binding("e", "read", "Done", tooltip="Close the thread's notices without an answer"),
        Binding("s", "snooze", "Snooze", tooltip="Have the notice come again later"),
        Binding("m", "prefer('mute')", "Mute", tooltip="Never be interrupted by things like this"),
        Binding("minus", "prefer('less')", "Less", show=False, tooltip="Less like this: it waits for a digest"),
        Binding("plus", "prefer('more')", "More", show=False, tooltip="More like this: it is told at once"),
        Binding("ctrl+o", "attach", "Attach", tooltip="Send a file or a picture with the next message"),
        Binding("ctrl+s", "stop", "Stop", tooltip="Stop this thread's run"),
        Binding("ctrl+b", "earlier", "Earlier", tooltip="Show more of a long thread"),
        Binding("pageup", "scroll(-1)", show=False),
        Binding("pagedown", "scroll(1)", show=False),
    ]

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._buttons = HorizontalGroup(classes="buttons")
        self._composer = Input(compact=True, select_on_focus=False, classes="composer")
        self._conversation: Conversation | None = None
        self._history_limit = HISTORY_PAGE_SIZE
        self._attached_paths: list[str] = []
        self._buttons_notice_id: object = None
        self._redraw_log = Reloader(self, self._render_conversation, self.show_details_error)

    async def fetch_page(self, offset: int, limit: int) -> Page[ThreadRow]:
        return await self.app.call(
            methods.THREADS_PAGE, offset=offset, limit=limit, which=self.view, words=self.search_input.value
        )

    def render_row(self, row: ThreadRow, width: int) -> Sequence[Content]:
        state: str | None = row["kind"]
        if state == "message":
            state = "unread"
        elif not state and row["state"] != "done":
            state = row["state"]
        icon = Cell(*get_status_icon(state))
        title = Cell(row["title"], "bold" if row["kind"] else "", FILL)
        last_activity = Cell(format_short_time(row["last"], self.app.timezone), MUTED)
        preview_text = _MARKUP_PATTERN.sub("", (row["preview"] or "").removeprefix(row["title"])).strip()
        preview = Cell(join_with_dots(row["routine"], preview_text), MUTED, FILL)
        return [render_columns(width, icon, title, last_activity), render_columns(width, Cell("", width=1), preview)]

    def compose_details(self) -> ComposeResult:
        yield from (self.details_log, self._buttons, self._composer)

    def focus_details(self) -> None:
        self._composer.focus()

    def open_details(self, row: ThreadRow | None, *, row_id: object = None) -> None:
        super().open_details(row, row_id=row_id)
        if self.selected_id:
            self.app.call_in_background("", methods.MARK_READ, thread=self.selected_id)

    @property
    def _displayed_thread_id(self) -> int | None:
        return self._conversation["id"] if self._conversation else None

    @property
    def _entries(self) -> list[TimelineEntry]:
        return self._conversation["entries"] if self._conversation else []

    async def load_details(self) -> None:
        thread_id = self.selected_id
        has_thread_changed = thread_id != self._displayed_thread_id
        if has_thread_changed:
            self._history_limit = HISTORY_PAGE_SIZE
        self._conversation = (
            await self.app.call(methods.CONVERSATION, thread=thread_id, limit=self._history_limit)
            if thread_id
            else None
        )
        self.details_panel.border_title = Content(self._conversation["title"] if self._conversation else "New chat")
        self._redraw_log()
        await self._update_reply_controls()
        self.refresh_bindings()
        if has_thread_changed:
            self.details_log.anchor()

    def handle_stream_update(self, run_id: int) -> None:
        self._redraw_log()

    async def _render_conversation(self) -> None:
        if not self._conversation:
            await self.details_log.show_placeholder(render_hint(_NEW_CHAT_HINT))
            return
        blocks: list[timeline.KeyedBlock] = [
            (entry["key"], entry, timeline.render_entry(entry, self.app.timezone))
            for entry in self._conversation["entries"]
        ]
        plan = self._conversation["plan"]
        if plan and any(task["state"] in ("open", "doing") for task in plan["tasks"]):
            blocks.append(("plan", plan, timeline.render_plan(plan)))
        for run in self._list_active_runs():
            streamed_text = self.app.streamed_texts.get(run["id"], "")
            wait_reason = self.app.wait_reasons.get(run["id"], "Working…") if run["state"] == "running" else "Queued"
            status_line = Content.assemble(get_status_icon(run["state"]), (f" {wait_reason}", MUTED))
            content = SafeMarkdown(streamed_text) if streamed_text.strip() else status_line
            blocks.append((f"live {run['id']}", (streamed_text, wait_reason, run), ("answer", content)))
        await self.details_log.show_blocks(blocks)

    def _list_active_runs(self) -> list[ConversationRun]:
        """Return a list with the thread's first queued or running run, or an empty list."""
        runs = self._conversation["runs"] if self._conversation else []
        return [run for run in runs if run["state"] in ("queued", "running")][:1]

    def _list_notices(self) -> list[NoticeJson]:
        return [entry["notice"] for entry in self._entries if entry["kind"] == "notice"]

    def _find_open_request(self) -> NoticeJson | None:
        """Return the thread's newest open approval or question, or None."""
        return next(
            (
                notice
                for notice in reversed(self._list_notices())
                if notice["open"] and notice["kind"] in ("approval", "question")
            ),
            None,
        )

    async def _update_reply_controls(self) -> None:
        request = self._find_open_request()
        if request and request["kind"] == "approval":
            prompt = "Give a reason to deny it…"
        elif request:
            prompt = "Answer…"
        elif self._list_active_runs():
            prompt = "Steer the run…"
        else:
            prompt = "Write a message…"
        self._composer.placeholder = join_with_dots(prompt, *map(os.path.basename, self._attached_paths))
        request_id = request["id"] if request else None
        if request_id != self._buttons_notice_id:
            self._buttons_notice_id = request_id
            await self._buttons.remove_children()
            answer_buttons = _list_answer_buttons(request) if request else []
            for label, answer, css_class in answer_buttons:
                await self._buttons.mount(
                    create_button(label, f"{self._buttons_notice_id} {answer}", classes=css_class)
                )
        self._buttons.display = bool(self._buttons.children)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        notice_id, _, answer = (event.button.name or "").partition(" ")
        self._composer.focus()
        self.app.run_in_background(self._send_reply(int(notice_id), answer))

    @on(Input.Submitted, ".composer")
    def _submit_composer(self, event: Input.Submitted) -> None:
        if text := event.value.strip():
            self._composer.clear()
            self.details_log.anchor()
            self.app.run_in_background(self._send_text(text))

    async def _send_text(self, text: str) -> str | None:
        """Send `text` and the attachments, as a reply if a notice awaits one. Return a confirmation to show, if any."""
        files = self._attached_paths
        self._attached_paths = []
        is_empty_thread = not self._entries
        notice = self._find_open_request() or self._find_unanswered_notice()
        events: list[FollowEvent] = []

        def record_event(event: FollowEvent) -> None:
            events.append(event)
            if event["kind"] == "following" and self.selected_id is None and is_empty_thread:
                self.select_row(None, row_id=event["thread"])

        try:
            if notice:
                return await self._send_reply(notice["id"], text, files)
            await self.app.call(
                methods.ASK,
                text=text,
                thread=self._displayed_thread_id,
                files=files,
                on_event=record_event,
                timeout=None,
            )
        except HarkenError:
            if not events:  # Nothing was stored, so restore the input.
                self._composer.value = text
                self._attached_paths = files
            raise
        ended_event = next(event for event in events if event["kind"] == "ended")
        return ended_event["answer"] if ended_event["run"] is None or ended_event["state"] == "queued" else None

    def _find_unanswered_notice(self) -> NoticeJson | None:
        """Return the thread's newest notice, unless the owner has written since it was created."""
        notices = self._list_notices()
        if not notices:
            return None
        newest = notices[-1]
        has_reply = any(entry["kind"] == "owner" and entry["time"] > newest["created"] for entry in self._entries)
        return None if has_reply else newest

    async def _send_reply(self, notice_id: int, text: str, files: Sequence[str] = ()) -> str | None:
        """Reply to the notice `notice_id` and wait for its run. Return the confirmation if `text` was a command."""
        result = await self.app.call(methods.REPLY, id=notice_id, text=text, files=files)
        if isinstance(result, int):
            await self.app.call(methods.FOLLOW, run=result, takes_answer=True, timeout=None)
        return result if isinstance(result, str) else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        request = self._find_open_request()
        availability = {
            "decide": request and request["kind"] == "approval",
            "stop": self._list_active_runs(),
            "earlier": self._conversation and self._conversation["earlier"],
            "attach": self.has_class("opened"),
            **dict.fromkeys(("snooze", "prefer", "read"), self._list_notices()),
        }
        return bool(availability[action]) if action in availability else super().check_action(action, parameters)

    def action_new(self) -> None:
        self._conversation = None
        self.open_details(None)

    def action_decide(self) -> None:
        async def prompt_for_verdict(notice: NoticeJson) -> str | None:
            labels_by_key = {}
            answers_by_key = {}
            for label, answer, _ in _list_answer_buttons(notice):
                labels_by_key[_KEYS_BY_ANSWER[answer]] = label
                answers_by_key[_KEYS_BY_ANSWER[answer]] = answer
            dialog = ChoiceDialog(notice["title"], Content(notice["body"]), labels_by_key, is_destructive=True)
            key = await self.app.push_screen_wait(dialog)
            return await self._send_reply(notice["id"], answers_by_key[key]) if key else None

        if notice := self._find_open_request():
            self.app.run_in_background(prompt_for_verdict(notice))

    def action_read(self) -> None:
        for notice in self._list_notices():
            if notice["open"] and notice["kind"] in ("message", "question"):
                self.app.call_in_background("", methods.DISMISS, id=notice["id"])

    def action_snooze(self) -> None:
        async def prompt_for_snooze(notice: NoticeJson) -> str | None:
            durations = {"1": "15m", "2": "1h", "3": "4h", "4": "1d"}
            key = await self.app.push_screen_wait(ChoiceDialog("Snooze for", Content(notice["title"]), durations))
            return await self._send_reply(notice["id"], f"snooze {durations[key]}") if key else None

        self.app.run_in_background(prompt_for_snooze(self._find_open_request() or self._list_notices()[-1]))

    def action_prefer(self, preference_kind: str) -> None:
        self.app.call_in_background(str, methods.PREFER, way=preference_kind, id=self._list_notices()[-1]["id"])

    def action_attach(self) -> None:
        async def prompt_for_path() -> None:
            if path := await self.app.push_screen_wait(InputDialog("Attach", "The path of a file or a picture.")):
                self._attached_paths.append(os.path.abspath(os.path.expanduser(path.strip("'\""))))

        self.app.run_in_background(prompt_for_path())

    def action_stop(self) -> None:
        self.app.call_in_background("Stopped.", methods.STOP, id=self._list_active_runs()[0]["id"])

    def action_earlier(self) -> None:
        self._history_limit = min(self._history_limit + HISTORY_PAGE_SIZE, 1000)
        self.reload_details()

    def action_scroll(self, page_delta: int) -> None:
        self.details_log.scroll_relative(y=page_delta * (self.details_log.size.height - 2), animate=False)


def _list_answer_buttons(notice: NoticeJson) -> list[tuple[str, str, str]]:
    """Return the label, the answer and the CSS class of each button of `notice`."""
    data = notice["data"]
    if notice["kind"] != "approval":
        return [(option[:30], option, "") for option in data.get("options", ())[:6]]
    can_grant = data.get("grant") and not data["standing"]
    always_buttons = [("Always", "always", "")] if can_grant else []
    return [("Approve", "yes", "good"), *always_buttons, ("Deny", "no", "bad")]
