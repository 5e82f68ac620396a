"""Slow calls, which take long or ask the owner a question while they execute. Each runs in a separate task.

A call that exceeds `worker.background_after` is detached into a separate run, which stores its intent. So `harken runs`
lists it, `harken stop` ends it, and a worker that finds that run without its task knows that the outcome is lost.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from harken.common.run_events import EventCallback, RunReleased
from harken.gate.decision import Request
from harken.operations.operation import Context, Result, Waiting
from harken.security.taint import deserialize_taint
from harken.store import Sql, notices, run_lifecycle, runs, steps, threads, wakes
from harken.store.journal import Journal, Superseded
from harken.store.notice_details import NoticeDetails
from harken.store.result_details import Changes
from harken.store.step_types import BackgroundCallStep, BackgroundIntentStep, DecisionStep
from harken.store.wake_types import BackgroundResultPayload
from harken.store.wakes import Wake

log = logging.getLogger(__name__)

ExecuteCall = Callable[[Request], Awaitable[Result]]
FinalizeCall = Callable[[Request, Awaitable[Result]], Awaitable[Result]]


@dataclass(eq=False)
class BackgroundCall:
    """The in-memory state of a slow call. `question` is the notice id and the answer of its pending question."""

    request: Request
    run_id: int  # The run that waits for the call: its caller or, once it is detached, its own.
    task: asyncio.Task[Result] = field(init=False)
    watcher: asyncio.Task[None] | None = None
    question: tuple[int, asyncio.Future[str | None]] | None = None
    question_event: asyncio.Event = field(default_factory=asyncio.Event)
    question_lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class BackgroundCalls:
    """The slow calls of one worker. `execute_call` runs a request, and `finalize_call` turns its task into a result."""

    def __init__(self, execute_call: ExecuteCall, finalize_call: FinalizeCall, emit: EventCallback) -> None:
        self._execute_call = execute_call
        self._finalize_call = finalize_call
        self._emit = emit
        self._calls_by_key: dict[str, BackgroundCall] = {}

    async def rejoin_call(self, context: Context) -> Result | None:
        """Return the result of the current call if a previous claim of its run started it, and otherwise None.

        Wait for a call that is still in flight as `start_call` does.
        """
        decision = context.journal.find_last_step(DecisionStep, context.call_key)
        if isinstance(decision, BackgroundCallStep):
            return _build_detached_result(decision.background_run_id, decision.summary)
        return await self._wait_for_result(context) if context.call_key in self._calls_by_key else None

    async def start_call(self, request: Request) -> Result:
        """Execute `request` in a task, and return its result or, after `worker.background_after`, a placeholder.

        Raise Waiting if the call asks the owner a question.
        """
        context = request.context
        self._calls_by_key[context.call_key] = call = BackgroundCall(request, context.journal.run.id)
        call.task = asyncio.create_task(self._run_call(call))
        return await self._wait_for_result(context)

    async def _wait_for_result(self, context: Context) -> Result:
        """Wait for the current call, and detach it on timeout. A script needs the real result, so it has no timeout."""
        call = self._calls_by_key[context.call_key]
        timeout = None if context.current_call.in_script else context.config.worker.background_after
        try:
            if not await self._wait_for_completion(call, context.journal, timeout):
                return await self._detach_call(call, context.journal)
        except Waiting:
            raise
        except BaseException:
            if not call.watcher:
                await self._cancel_call(call)
            raise
        del self._calls_by_key[context.call_key]
        return await self._finalize_result(call, context.journal)

    async def resume_run(self, journal: Journal) -> None:
        """Resume the run of a detached call, after a question or a pause.

        If this worker has no task for the call, end the run with a result that reports the interruption.
        """
        intent = _get_intent(journal)
        if call := self._calls_by_key.get(intent.origin_call_key):
            self._start_watcher(call, journal)
            return
        text = "Harken was interrupted during it."
        result = Result(text, "failed", failure="interrupted", retry=True)
        if not intent.is_repeatable:
            async with journal.write() as tx:
                await run_lifecycle.report_unknown_effect(tx, journal.run, intent.origin_call_key, intent.summary)
            result = build_unknown_result(intent.summary, text)
        await self._store_result(journal, result)

    async def prune_calls(self) -> bool:
        """Cancel the calls whose runs have ended, and return whether any call remains."""
        for call in list(self._calls_by_key.values()):
            if not await runs.is_run_open(call.request.context.journal.db, call.run_id):
                await self._cancel_call(call)
        return bool(self._calls_by_key)

    async def _cancel_call(self, call: BackgroundCall) -> None:
        self._calls_by_key.pop(call.request.context.call_key, None)
        if call.watcher:
            call.watcher.cancel()
        call.task.cancel()
        await asyncio.gather(call.task, return_exceptions=True)

    async def _run_call(self, call: BackgroundCall) -> Result:
        async def ask_owner(title: str, body: str) -> str | None:
            async with call.question_lock:
                return None if call.task.done() else await self._ask_owner(call, title, body)

        request = call.request
        context = replace(request.context, current_call=replace(request.context.current_call, ask_owner=ask_owner))
        try:
            return await self._execute_call(replace(request, context=context))
        finally:
            if call.question:  # The call has ended, so its question needs no answer.
                notice_id, answer = call.question
                call.question = None
                answer.cancel()
                async with request.context.journal.db.write() as tx:
                    await notices.close_notice(tx, notice_id)
                    await runs.resume_waiting_runs(tx, notice_id)
                self._emit(RunReleased(call.run_id))

    async def _ask_owner(self, call: BackgroundCall, title: str, body: str) -> str | None:
        journal = call.request.context.journal
        taint = deserialize_taint(call.request.action.source)
        details = NoticeDetails(resumes_run=True)
        async with journal.db.write() as tx:
            notice = await notices.add_notice(
                tx,
                "question",
                title,
                body,
                thread_id=journal.run.thread_id,
                run_id=call.run_id,
                taint=taint,
                details=details,
            )
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        call.question = (notice.id, answer)
        call.question_event.set()
        return await answer

    async def _wait_for_completion(self, call: BackgroundCall, journal: Journal, timeout: float | None) -> bool:
        """Return whether `call` ended within `timeout` seconds. Raise Waiting while its question is unanswered."""
        while not call.task.done():
            call.question_event.clear()
            if call.question:
                notice_id, answer = call.question
                notice = await notices.get_notice(journal.db, notice_id)
                if notice.is_open:
                    raise Waiting(notice.id)
                call.question = None
                if not answer.done():
                    answer.set_result(notice.answer)
            question_waiter = asyncio.create_task(call.question_event.wait())
            try:
                done, _ = await asyncio.wait(
                    [call.task, question_waiter], timeout=timeout, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                question_waiter.cancel()
            if not done:
                return False
        return True

    async def _finalize_result(self, call: BackgroundCall, journal: Journal) -> Result:
        context = replace(call.request.context, journal=journal)
        return await self._finalize_call(replace(call.request, context=context), call.task)

    async def _detach_call(self, call: BackgroundCall, journal: Journal) -> Result:
        """Move `call` into a new run, and return the placeholder result for the run of `journal`."""
        request = call.request
        call_key = request.context.call_key
        summary = request.action.summary
        intent = BackgroundIntentStep(
            call_key=f"{call_key}+",
            operation=request.operation.name,
            summary=summary,
            is_repeatable=request.operation.repeatable,
            origin_call_key=call_key,
            origin_run_id=journal.run.id,
        )
        async with journal.write() as tx:
            run = await runs.start_slow_call_run(tx, journal.run.thread_id)
            intent_step = await steps.append_step(tx, run.id, intent)
            decision = BackgroundCallStep(
                call_key=call_key, operation=intent.operation, background_run_id=run.id, summary=summary
            )
            decision = await steps.append_step(tx, journal.run.id, decision)
        call.run_id = run.id
        journal.steps.append(decision)
        self._start_watcher(call, Journal(journal.db, run, journal.thread, [], [intent_step]))
        return _build_detached_result(run.id, summary)

    def _start_watcher(self, call: BackgroundCall, journal: Journal) -> None:
        if call.watcher:
            call.watcher.cancel()
        call.watcher = asyncio.create_task(self._watch_call(call, journal))

    async def _watch_call(self, call: BackgroundCall, journal: Journal) -> None:
        """Store the result of a detached call when it ends, or suspend its run when it asks a question."""
        try:
            try:
                await self._wait_for_completion(call, journal, None)
            except Waiting as waiting:
                async with journal.write() as tx:
                    await runs.suspend_run(tx, journal.run.id, waiting.notice_id)
            else:
                await self._store_result(journal, await self._finalize_result(call, journal))
                self._calls_by_key.pop(call.request.context.call_key, None)
        except Superseded:  # The run was stopped or paused. Its next claim takes over.
            return
        except Exception:
            log.exception("The end of run %s could not be stored", journal.run.id)
            self._calls_by_key.pop(call.request.context.call_key, None)  # The next worker reports it as lost.
        self._emit(RunReleased(journal.run.id))

    async def _store_result(self, journal: Journal, result: Result) -> None:
        """In one transaction, store `result`, end the run, and queue the wake that delivers the result to the model."""
        run = journal.run
        intent = _get_intent(journal)
        # The text goes only into the wake, so that no link or skill counts as read from a result step.
        changes = result.details if isinstance(result.details, Changes) else None
        step = replace(result, text="", code=None, details=changes).to_step(intent.call_key, intent.operation)
        summary = f"The call of {intent.operation} that went to the background as run {run.id} has ended"
        text = f"{summary}: {result.status}. Go on from there.\n\n{result.text}"
        async with journal.write() as tx:
            await steps.append_step(tx, run.id, step)
            await run_lifecycle.end_run(
                tx, run, "done" if result.status == "ok" else "failed", result.status, intent.summary
            )
            if result.taint:
                await threads.add_taint(tx, run.thread_id, result.taint)
            payload = BackgroundResultPayload(is_echo=result.echo)
            wake = Wake(runs.SLOW_CALL_TRIGGER, summary, text, payload, is_untrusted=result.taint is not None)
            await _queue_result_wake(tx, await runs.get_run(tx, intent.origin_run_id), wake)


def _get_intent(journal: Journal) -> BackgroundIntentStep:
    """Return the first step of a background call's own run."""
    return journal.list_steps(BackgroundIntentStep)[0]


async def _queue_result_wake(tx: Sql, origin: runs.Run, wake: Wake) -> None:
    """Queue a run for `wake` in the thread of `origin`. It replies to the owner only if `origin` was the owner's."""
    run = await runs.enqueue_run(
        tx, origin.thread_id, "result" if origin.is_background else runs.OWNER_TRIGGER, origin.routine
    )
    await wakes.add_wake(tx, wake, origin.thread_id, run.id)


def build_unknown_result(summary: str, cause: str) -> Result:
    """Return the result of the call `summary`, which failed for `cause` and may have taken effect."""
    text = f"{cause} It may or may not have taken effect. The owner has been asked to check: do not repeat it."
    return Result(text, "unknown", f"Outcome unknown: {summary}", failure="interrupted")


def _build_detached_result(run_id: int, summary: str) -> Result:
    text = f"It takes long, and goes on in the background as run {run_id}. Do not call it again or wait for it: "
    return Result(
        f"{text}its result will come as a new message.", receipt=f"In the background as run {run_id}: {summary}"
    )
