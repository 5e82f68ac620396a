"""The Memory pane: stored facts and turns, with incremental search."""

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content

from harken.common.home import abbreviate_path
from harken.rpc import methods
from harken.rpc.protocol import RpcMethod
from harken.rpc.schemas.dashboard import Page
from harken.rpc.schemas.memory import MemoryJson
from harken.tui import rpc_client
from harken.tui.dialogs import ChoiceDialog, InputDialog
from harken.tui.formatting import (
    FILL,
    MUTED,
    Cell,
    format_short_time,
    join_lines,
    join_with_dots,
    render_columns,
    render_hint,
)
from harken.tui.panes.list_detail import ListDetailPane
from harken.tui.virtual_list import slice_page

MAX_SEARCH_RESULTS = 50
MAX_LISTED_MEMORIES = 1000  # Older memories are reachable through search.


class MemoryPane(ListDetailPane[MemoryJson]):
    """The memory list, with actions that add, correct, pin, confirm and forget memories."""

    VIEWS: ClassVar = {
        "facts": "Nothing is known yet. Tell Harken something in a chat, or press `a`.",
        "turns": "What you say in chats will be listed here.",
        "history": "Facts stay here when they are no longer true.",
    }
    BINDINGS: ClassVar = [
        Binding("a", "add", "Add", tooltip="Add a fact"),
        Binding("e", "edit", "Edit", tooltip="Correct the fact; the old one stays in its history"),
        Binding("p", "pin", "Pin", tooltip="Put the fact in every prompt, or take it out"),
        Binding("c", "confirm", "Confirm", tooltip="Vouch for a fact that came from outside text"),
        Binding("x", "forget", "Forget", tooltip="See what it influenced, and erase it"),
    ]

    def handle_store_change(self) -> None:
        """Reload only while the worker is running, since reading memory would start it again."""
        if self.app.is_worker_running:
            self.reload()

    async def fetch_page(self, offset: int, limit: int) -> Page[MemoryJson]:
        if query := self.search_input.value.strip():
            matches = await self.app.call(methods.MEMORY_SEARCH, query=query, limit=MAX_SEARCH_RESULTS, wait=False)
            return slice_page(matches, offset, limit)
        fetch_limit = min(offset + limit + 1, MAX_LISTED_MEMORIES)
        memories = await self.app.call(
            methods.MEMORY_LIST, limit=fetch_limit, turns=self.view == "turns", over=self.view == "history"
        )
        return slice_page(memories[::-1], offset, limit)

    def render_row(self, row: MemoryJson, width: int) -> Sequence[Content]:
        if row["outside"]:
            icon = ("?", "$warning")
        elif row["pinned"]:
            icon = ("★", "$accent")
        else:
            icon = ("·", MUTED)
        text_style = f"strike {MUTED}" if row["over"] else ""
        text = Cell(f"“{row['text']}”" if row["kind"] == "turn" else row["text"], text_style, FILL)
        scope = Cell(row["scope"], "$secondary") if row["scope"] != "user" and width > 60 else None
        return [
            render_columns(
                width, Cell(*icon), text, scope, Cell(format_short_time(row["time"], self.app.timezone), MUTED)
            )
        ]

    async def load_details(self) -> None:
        if not self.selected_row:
            self.details_panel.border_title = ""
            await self.details_log.show_placeholder(render_hint("`/` searches by words and by meaning."))
            return
        memory = await self.app.call(methods.MEMORY_SHOW, id=self.selected_row["id"])
        timezone = self.app.timezone
        if self.selected_id == memory["id"]:
            self.selected_row = memory
        self.details_panel.border_title = Content(f"{memory['kind'].title()} {memory['id']}")
        flags = {"pinned": memory["pinned"], "unconfirmed": memory["outside"], "no longer true": memory["over"]}
        state = join_with_dots(*(label for label, is_set in flags.items() if is_set))
        fields = {
            "Scope": memory["scope"],
            "Source": memory["source"],
            "Since": format_short_time(memory["time"], timezone),
            "State": state,
        }
        related = {"Origins": memory["origins"], "Learnt": memory["learnt"], "Versions": memory["versions"]}
        sections = {name: [(entry["time"], entry["text"]) for entry in entries] for name, entries in related.items()}
        sections["Used by"] = [(run["created"], f"run {run['id']}: {run['title']}") for run in memory["runs"][-20:]]
        blocks = {
            "text": ("card", Content(memory["text"][:5000])),
            "facts": (
                "head",
                join_lines(Content.assemble((f"{name:<8}", MUTED), text) for name, text in fields.items() if text),
            ),
        }
        for name, entries in sections.items():
            rows = [
                Content.assemble((f"{format_short_time(timestamp, timezone):<10}", MUTED), text[:300])
                for timestamp, text in entries
            ]
            blocks[name] = ("head", join_lines([Content.styled(name, "bold"), *rows] if rows else []))
        await self.details_log.show_blocks([(key, block, block) for key, block in blocks.items() if block[1].plain])
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        row = self.selected_row
        is_current_fact = row is not None and row["kind"] == "fact" and not row["over"]
        is_untrusted = row is not None and row["outside"]
        availability = {
            "edit": is_current_fact,
            "pin": is_current_fact and not is_untrusted,
            "confirm": is_current_fact and is_untrusted,
            "forget": row is not None,
        }
        return availability[action] if action in availability else super().check_action(action, parameters)

    def _prompt_and_save(
        self, dialog: InputDialog, confirmation: str, method: RpcMethod[MemoryJson], **params: object
    ) -> None:
        """Show `dialog`, pass the entered text to `method` with `params`, and show `confirmation`."""

        async def prompt_and_call() -> str | None:
            if text := await self.app.push_screen_wait(dialog):
                await rpc_client.call_method(self.app.home, method, {"text": text, **params})
                self.action_back()
                self.reload()
            return confirmation if text else None

        self.app.run_in_background(prompt_and_call())

    def action_add(self) -> None:
        self._prompt_and_save(
            InputDialog("Remember", "One fact, as a full sentence."), "Remembered.", methods.MEMORY_ADD
        )

    def action_edit(self) -> None:
        assert self.selected_row
        dialog = InputDialog("Correct", "The old fact stays in its history.", self.selected_row["text"])
        self._prompt_and_save(dialog, "Corrected.", methods.MEMORY_EDIT, id=self.selected_row["id"])

    def action_pin(self) -> None:
        assert self.selected_row
        is_pinned = not self.selected_row["pinned"]
        self.app.call_in_background(
            "Pinned." if is_pinned else "Unpinned.", methods.MEMORY_PIN, id=self.selected_row["id"], pinned=is_pinned
        )

    def action_confirm(self) -> None:
        assert self.selected_row
        self.app.call_in_background("Confirmed.", methods.MEMORY_CONFIRM, id=self.selected_row["id"])

    def action_forget(self) -> None:
        async def confirm_and_forget(memory_id: int) -> str | None:
            report = await self.app.call(methods.MEMORY_FORGET, ids=[memory_id], dry=True, timeout=None)
            effects = [effect for run in report["runs"] for effect in run["effects"]]
            sections = {
                "This is erased everywhere in Harken": [memory["text"][:300] for memory in report["memories"]],
                "It had a part in": [f"run {run['id']}: {run['title']}" for run in report["runs"]],
                "Those runs did": [f"{effect['effect']} ({effect['state']})" for effect in effects],
                "It may stay in": [abbreviate_path(path) for path in (*report["left"], *report["backups"])],
            }
            body_lines: list[Content | str] = []
            for name, rows in sections.items():
                if rows:
                    body_lines += [Content.styled(name, "bold"), *rows[:30], ""]
            body = join_lines(body_lines)
            choices = {"y": "Forget"}
            if any(effect["state"] == "undoable" for effect in effects):
                choices["u"] = "Forget and undo"
            key = await self.app.push_screen_wait(
                ChoiceDialog("Forget this for good?", body, choices, is_destructive=True)
            )
            if not key:
                return None
            await self.app.call(methods.MEMORY_FORGET, ids=[memory_id], undo=key == "u", timeout=None)
            self.action_view(self.view)
            self.action_back()
            return "It is forgotten."

        assert self.selected_row
        self.app.run_in_background(confirm_and_forget(self.selected_row["id"]))
