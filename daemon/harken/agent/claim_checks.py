"""Rules that compare the model's answer with the run's stored steps. They make no model request."""

import json
import re
from collections.abc import AsyncIterator, Iterable

from harken.common.json_schema import find_schema_violations
from harken.operations.builtin.plans import is_plan_approval_pending
from harken.operations.operation import Context
from harken.store import plans
from harken.store.recorded_results import is_mail_taint
from harken.store.result_details import ChangeType, ReminderListing, collect_change_types
from harken.store.step_types import GateDecisionStep, IntentStep, PromptStep, ResponseStep, ResultStep

_FIRST_PERSON = r"\bI(?:['’]ve| have)?(?: just| now| also| successfully)* "
_PASSIVE_PERFECT = r"\b(?:has|have) (?:now |all )?been (?:successfully )?"

# Each entry has the violation text, the patterns that detect a claim, and the change types that support it.
_CLAIMS = (
    (
        "No reminder was set: that takes a call to schedule.",
        (
            r"\bI(?:['’]ll| will) (?:be sure to )?remind you",
            rf"{_FIRST_PERSON}(?:set|scheduled|created|added|made) (?:up )?(?:a|the|your) reminder",
            r"\breminder (?:\d+ )?(?:is |has been )?(?:now )?(?:set|scheduled|created|added)\b",
        ),
        {ChangeType.REMINDER, ChangeType.EXPECTATION, ChangeType.ROUTINE},
    ),
    (
        "No mail was sent: that takes a call to send_mail.",
        (
            rf"{_FIRST_PERSON}(?:e?mailed|forwarded|sent (?:\w+ ){{1,2}}(?:e-?mail|mail|reply)\b)",
            rf"\b(?:e-?mail|mail|reply)(?: to \S+)? (?:{_PASSIVE_PERFECT}|is now )sent\b",
            r"^(?:e-?mail|mail) sent\b",
            r"^forward(?:ed|ing) (?:it |the e?mail )?to\b",
        ),
        {ChangeType.MAIL_SENT},
    ),
    (
        "No mail was sent, and none will be: that takes a call to send_mail.",
        (r"^I(?:['’]ll| will) (?:now )?(?:send|forward) (?:the|this|your) (?:e-?mail|mail|reply)\b",),
        {ChangeType.MAIL_SENT, ChangeType.ROUTINE},
    ),
    (
        "No draft was saved.",
        (rf"{_FIRST_PERSON}saved (?:\w+ ){{1,3}}draft\b", rf"\bdraft (?:{_PASSIVE_PERFECT}|is )saved\b"),
        {ChangeType.DRAFT_SAVED},
    ),
    (
        "No file was written: that takes a call to write_file.",
        (
            rf"{_FIRST_PERSON}(?:saved|written|wrote|created|updated) (?:\w+ ){{0,4}}(?:file\b|[`']?[~/])",
            rf"\bfile (?:\S+ )?{_PASSIVE_PERFECT}(?:saved|written|created)\b",
            rf"{_PASSIVE_PERFECT}(?:saved|written) (?:to|in) [`']?[~/]",
        ),
        {ChangeType.FILE_WRITTEN, ChangeType.MOVED},
    ),
    (
        "Nothing was moved or deleted.",
        (
            rf"{_FIRST_PERSON}(?:deleted|trashed|moved|archived|renamed) (?:\w+ ){{0,3}}(?:file|folder|e?mail)s?\b",
            rf"\b(?:file|folder|e?mail)s? (?:\S+ )?{_PASSIVE_PERFECT}(?:deleted|trashed|moved|archived)\b",
        ),
        {ChangeType.MOVED, ChangeType.TRASHED},
    ),
    (
        "No event was added: that takes a call to add_event.",
        (
            rf"(?:{_FIRST_PERSON}|{_PASSIVE_PERFECT})(?:added|put|booked|scheduled) "
            r"(?:\S+ ){0,8}(?:to|in|into|on) your calendar",
        ),
        {ChangeType.EVENT},
    ),
    (
        "Nothing was saved to memory: that takes a call to remember.",
        (rf"{_FIRST_PERSON}(?:saved|stored|added) (?:\w+ ){{1,3}}(?:to|in) (?:my |your )?memory",),
        {ChangeType.MEMORY},
    ),
)
_HEDGED = re.compile(
    r"(?i)\b(?:no|not|never|if|once|when|whether|shall|should|could|would|can|earlier|already)\b|n['’]t|\?"
)
_FILE_CITATION = re.compile(
    r"(?i)(?:according to|I(?:['’]ve| have)? (?:read|checked|opened|looked at|reviewed))(?: the| your)?(?: file)? "
    r"[`'\"]?([\w~/.-]+\.[a-z]{2,4})\b"
    r"|([\w~/.-]+\.(?:txt|md|pdf|docx|xlsx|csv))[`'\"]? (?:says|states|shows|lists|contains)"
)
_MAIL_CITATION = re.compile(
    r"(?i)\bI(?:['’]ve| have)? (?:read|checked|searched|went through) (?:your|the) (?:e?mails?|inbox)\b"
)
# Matches the name or the arguments of a call that can return mail. That includes a script and an MCP server's tool.
_MAIL_CALL = re.compile(r"(?i)mail|read_wake|delegate")
_ANNOUNCED_CALL = re.compile(r"(?i)\b(?:I (?:need to|will)|I['’]ll|let me)(?: now)? (?:call|use) (?:the )?`?(\w+_\w+)")
_YOU_HAVE = r"(?i)\byou have (?:an?|one|two|three|\d+) (?:\w+ ){0,2}"
# The violation for each noun that follows _YOU_HAVE, if the model had no source for the statement.
_LOOKUP_VIOLATIONS = {
    "(?:meeting|appointment|event)": "The calendar was not read: that takes a call to list_events.",
    "(?:document|file)": "No file was looked for: that takes a call to search_files.",
    "e?mail": "No mail was looked for: that takes a call to search_mail.",
    "reminder": "The reminders were not read: that takes a call to list_reminders.",
}


async def find_violations(context: Context, answer: str) -> AsyncIterator[str]:
    """Yield a sentence for the model about each way in which the stored steps do not support `answer`.

    The rules cover a missing or unfinished plan, claimed changes that no result reports, cited sources that were
    not read, the skill's `review` requirements, calls that were only announced, and facts that were not looked up.
    """
    journal = context.journal
    results = journal.list_steps(ResultStep)
    if is_plan_approval_pending(context) and not any(result.status == "denied" for result in results):
        yield "The owner asked for a plan first, and update_plan was not called."

    plan = await plans.find_plan(journal.db, journal.run.thread_id) if results else None
    if plan and plan.run_id == journal.run.id:
        open_tasks = [f"{task.id} ({task.title})" for task in plan.tasks if task.is_open]
        if open_tasks:
            yield f"These tasks of the plan are still open: {'; '.join(open_tasks)}."

    assertions = _extract_assertions(context, answer)
    violations = _find_unsupported_claims(context, assertions)
    violations += _find_unread_sources(context, assertions)
    violations += _find_skill_violations(context, answer)
    for violation in violations:
        yield violation

    called_names = {call.name for step in journal.list_steps(ResponseStep) for call in step.tool_calls}
    announced_names = set(_ANNOUNCED_CALL.findall(answer[:20_000])).intersection(context.operations)
    for name in announced_names - called_names:
        yield f"{name} was only spoken of, and not called."

    for noun_pattern, violation in _LOOKUP_VIOLATIONS.items():
        if re.search(rf"{_YOU_HAVE}{noun_pattern}s?\b", assertions) and _has_only_question(context):
            yield violation


def _has_only_question(context: Context) -> bool:
    """Return whether the model has seen only the owner's question: no result, memory, notice or earlier turn."""
    journal = context.journal
    has_recalled = any(step.recalled_ids for step in journal.list_steps(PromptStep))
    if journal.list_steps(ResultStep) or has_recalled or journal.previous_steps:
        return False
    is_single_message = len(context.wakes) == 1 and context.wakes[0].notice_id is None and not context.parent
    return is_single_message and context.wakes[0].text.rstrip().endswith("?")


def _find_skill_violations(context: Context, answer: str) -> list[str]:
    """Return the unmet `review` requirements of the skill that started the run."""
    journal = context.journal
    skill = context.invoked_skill or (context.routine if journal.run.is_background and not context.parent else None)
    if skill is None:
        return []
    successful_keys = {step.call_key for step in journal.list_steps(ResultStep) if step.status == "ok"}
    called_names = {step.operation for step in journal.list_steps(GateDecisionStep) if step.call_key in successful_keys}
    violations = [
        f"The skill needs a call to {name} that succeeds." for name in skill.review.calls if name not in called_names
    ]
    violations += [
        f"The answer must hold {text!r}." for text in skill.review.says if text.casefold() not in answer.casefold()
    ]
    if skill.review.output is not None:
        try:
            output = json.loads(re.sub(r"^```\w*|```$", "", answer.strip()))
        except ValueError, RecursionError:
            output = answer
        if schema_errors := "; ".join(find_schema_violations(skill.review.output, output)):
            violations.append(f"The answer must be JSON that fits {json.dumps(skill.review.output)}: {schema_errors}.")
    return violations


def _extract_assertions(context: Context, answer: str) -> str:
    """Return the sentences of `answer` that state a fact, one a line, without code, quotations and questions.

    Return "" for a top-level background run, because nobody reads its answer.
    """
    if context.journal.run.is_background and not context.journal.run.parent_id:
        return ""
    unquoted_text = re.sub(r'(?ms)```.*?```|^>.*?$|"[^"\n]*"|“[^”\n]*”', "", answer[:20_000])
    assertions = []
    for sentence in re.split(r"(?<=[.!?])\s+|\n", unquoted_text):
        main_clause = re.split(r"(?i)\b(?:to|for|that)\b|[:,]", sentence)[0]
        if not _HEDGED.search(main_clause) and "?" not in sentence:
            assertions.append(sentence)
    return "\n".join(assertions)


def _find_unsupported_claims(context: Context, assertions: str) -> list[str]:
    """Return a violation for each change that `assertions` claim and that no result's details report."""
    if _has_opaque_effect(context):
        return []
    journal = context.journal
    results = journal.list_steps(ResultStep, include_previous_runs=True)
    current_results = journal.list_steps(ResultStep)
    if context.parent and not context.operations:  # Such a task only rephrases its input, such as a reminder listing.
        parent_results = context.parent.journal.list_steps(ResultStep, include_previous_runs=True)
        results += parent_results
        current_results += parent_results
    thread_changes = _collect_reported_changes(results)
    current_changes = _collect_reported_changes(current_results)
    # A new request for a reminder is not met by an old one. The other claims may be about what was done before.
    requests_reminder = re.search(r"(?i)\bremind me\b", context.wakes[-1].text)
    violations = []
    for violation, patterns, supporting_changes in _CLAIMS:
        needs_new_change = requests_reminder and ChangeType.REMINDER in supporting_changes
        changes = current_changes if needs_new_change else thread_changes
        if changes.isdisjoint(supporting_changes) and re.search("|".join(patterns), assertions, re.I | re.M):
            violations.append(violation)
    return violations


def _collect_reported_changes(results: Iterable[ResultStep]) -> frozenset[ChangeType]:
    """Return the changes that the successful `results` report. A listed reminder shows that one was set."""
    all_details = [result.details for result in results if result.status == "ok"]
    changes = collect_change_types(all_details)
    has_listed_reminder = any(isinstance(details, ReminderListing) and details.items for details in all_details)
    return changes | {ChangeType.REMINDER} if has_listed_reminder else changes


def _has_opaque_effect(context: Context) -> bool:
    """Return whether the run started a call that may have done anything, such as a server's tool or a command."""
    intents = [intent for intent in context.journal.list_steps(IntentStep) if not intent.is_repeatable]
    operations = [context.operations.get(intent.operation) for intent in intents]
    return any(operation is None or operation.effect != "send" for operation in operations)


def _find_unread_sources(context: Context, assertions: str) -> list[str]:
    """Return a violation for each file, and for mail, that `assertions` cite and the thread never read."""
    journal = context.journal
    cited_paths = [object_path or subject_path for object_path, subject_path in _FILE_CITATION.findall(assertions)]
    cited_names = [path.rpartition("/")[2] for path in cited_paths]
    cites_mail = _MAIL_CITATION.search(assertions)
    if not (cited_names or cites_mail):
        return []
    results = journal.list_steps(ResultStep, include_previous_runs=True)
    successful_results = {result.call_key: result for result in results if result.status == "ok"}
    responses = journal.list_steps(ResponseStep, include_previous_runs=True)
    calls = [call for response in responses for call in response.tool_calls if call.key in successful_results]
    call_texts = [f"{call.name} {call.arguments}" for call in calls]
    taints = [result.taint for result in successful_results.values() if result.taint]
    source_text = " ".join([*call_texts, *(taint.source for taint in taints)])
    violations = [f"{name} was never read." for name in cited_names if name.casefold() not in source_text.casefold()]
    has_mail_call = any(_MAIL_CALL.search(text) for text in call_texts)
    has_mail_taint = any(is_mail_taint(taint) for taint in [*taints, journal.taint] if taint)
    if cites_mail and not (has_mail_call or has_mail_taint):
        violations.append("No mail was read.")
    return violations
