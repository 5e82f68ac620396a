"""Print the events of a run until it ends or needs the owner."""

import sys
from typing import TYPE_CHECKING

from harken.cli.output import format_relative_time, is_interactive, print_json, print_line, print_warning, prompt_text
from harken.common.home import Home
from harken.rpc import methods
from harken.rpc.client import call_method, call_with_params

if TYPE_CHECKING:
    from harken.rpc.protocol import RpcMethod
    from harken.rpc.schemas.events import EndedEvent, FollowEvent
    from harken.rpc.schemas.notices import NoticeJson


def _can_grant(notice: NoticeJson) -> bool:
    """Return whether the approval `notice` can be answered with "always"."""
    return bool(notice["data"].get("grant")) and not notice["data"]["standing"]


def print_notice(notice: NoticeJson, *, with_hint: bool = True) -> None:
    """Print `notice`. With `with_hint`, add the command that answers an open approval or question."""
    notice_id = notice["id"]
    state = "" if notice["open"] else f", {notice['verdict'] or 'closed'}"
    print_line(f"[{notice_id}] {notice['title']}  ({notice['kind']}, {format_relative_time(notice['created'])}{state})")
    body = notice["body"]
    lines = body.splitlines()
    if body.partition("\n")[0].strip() == notice["title"]:
        lines = lines[1:]
    if notice["source"] and notice["kind"] != "health":
        lines.append(f"Source: {notice['source']}")
    if notice["answer"]:
        lines.append(f"You answered: {notice['answer']}")
    if with_hint and notice["open"] and notice["kind"] == "approval":
        always_flag = " [--always]" if _can_grant(notice) else ""
        lines.append(f"→ harken approve {notice_id}{always_flag}   or   harken deny {notice_id} [REASON]")
    elif with_hint and notice["open"] and notice["kind"] == "question":
        lines.append(f"→ harken reply {notice_id} TEXT")
    for line in lines:
        print_line(f"    {line}".rstrip())


class _EventPrinter:
    """An `on_event` callback that prints a run's events, and stores the last "ended" one in `end_event`."""

    def __init__(self, *, as_json: bool) -> None:
        self._is_streaming = sys.stdout.isatty() and not as_json
        self._as_json = as_json
        self._streamed_text = ""
        self._printed_receipts: set[str] = set()
        self.end_event: EndedEvent | None = None

    def __call__(self, event: FollowEvent) -> None:
        if event["kind"] == "said" and self._is_streaming:
            text = event["text"] if self._streamed_text else event["text"].lstrip()
            self._streamed_text += text
            print_line(text, end="")
        elif event["kind"] == "retracted" and self._streamed_text:
            self._end_line()
            print_warning("[The text above is not the answer, and was discarded.]")
        elif event["kind"] == "waits" and self._is_streaming:
            print_warning(event["text"])
        elif event["kind"] == "did" and self._is_streaming:
            self._end_line()
            self._print_receipts([event["receipt"]])
        elif event["kind"] == "ended":
            self.end_event = event
            self._print_outcome(event)

    def _end_line(self) -> None:
        if self._streamed_text:
            print_line()
        self._streamed_text = ""

    def _print_receipts(self, receipts: list[str]) -> None:
        for receipt in receipts:
            if receipt and receipt not in self._printed_receipts:
                self._printed_receipts.add(receipt)
                print_warning(f"✓ {receipt}")

    def _print_outcome(self, end_event: EndedEvent) -> None:
        """Print the part of the answer that was not streamed, the remaining receipts and any notice."""
        if self._as_json:
            print_json(end_event)
            return
        answer = end_event["answer"]
        streamed_text = self._streamed_text.strip()
        self._end_line()
        self._print_receipts(end_event["receipts"])
        if end_event["state"] in ("failed", "cancelled"):
            print_warning(answer)
        elif answer and not streamed_text.endswith(answer):
            print_line(answer.removeprefix(streamed_text).strip())
        if end_event["notice"]:
            print_notice(end_event["notice"], with_hint=not is_interactive())
        if end_event["state"] == "queued":
            print_warning(f"Run {end_event['run']} is kept, and its answer will be in `harken inbox`.")


def follow_run(home: Home, method: RpcMethod[None, FollowEvent], *, as_json: bool = False, **params: object) -> int:
    """Call `method`, which is ASK or FOLLOW, with `params`, and print the run's events as they arrive.

    On a terminal, prompt for the run's questions and approvals, and keep following it. With `as_json`, print only the
    final event. Return exit code 1 if the run failed or was cancelled, and otherwise 0.
    """
    printer = _EventPrinter(as_json=as_json)
    takes_answer = method == methods.ASK
    while True:
        call_with_params(home, method, params, printer, timeout=None)
        end_event = printer.end_event
        assert end_event is not None  # Both methods send it before their result.
        notice = end_event["notice"]
        if (
            end_event["state"] != "waiting"
            or notice is None
            or notice["kind"] == "health"
            or as_json
            or not is_interactive()
        ):
            return 1 if end_event["state"] in ("failed", "cancelled") else 0
        always_choice = ", always" if _can_grant(notice) else ""
        choices = f"yes{always_choice}, no, or a reason to deny" if notice["kind"] == "approval" else "your answer"
        answer = prompt_text(f"{choices} (Enter: later) > ")
        if not answer:
            print_line(f"It waits in `harken inbox` as notice {notice['id']}.")
            return 0
        result = call_method(home, methods.REPLY, id=notice["id"], text=answer)
        if isinstance(result, str):
            print_line(result)
            return 0
        method = methods.FOLLOW
        params = {"run": end_event["run"], "takes_answer": takes_answer}
