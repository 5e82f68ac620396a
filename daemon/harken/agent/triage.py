"""Triage runs, which make one classification request for each wake that no rule has classified."""

import json
import re
from dataclasses import replace
from itertools import chain, zip_longest

from harken.agent.limits import check_daily_budget
from harken.agent.prompt_templates import fence_untrusted, read_prompt
from harken.common import urls
from harken.common.text import format_count, truncate_line
from harken.models.model import InvalidReplyError, Model
from harken.operations import classification
from harken.operations.operation import Context
from harken.skills.triage import Category, Triage
from harken.store import model_outage, runs, triage_results, wakes
from harken.store.step_types import TriageStep
from harken.store.triage_results import TriageVerdict
from harken.store.wakes import Wake

MAX_ATTEMPTS = 2
FALLBACK_CATEGORY = Category(name="not sorted", then=("tell",))  # An extra notice is better than a lost one.

_QUOTED = re.compile(r"^>.*$", re.M)
_LINK = re.compile(r"(https?://[^/\s]+)/\S{20,}")


async def classify_wakes(context: Context, model: Model) -> str:
    """Classify the run's unclassified wakes, apply each verdict, and return the run's answer.

    Each verdict is stored before the next request, so a resumed run classifies only the remaining wakes.
    """
    journal = context.journal
    routine = context.routine
    assert routine
    wake_ids = await triage_results.list_unclassified_wake_ids(journal.db, journal.run.id)
    for wake_id in wake_ids:
        await check_daily_budget(context)
        wake = await wakes.get_wake(journal.db, wake_id)
        if routine.triage:
            wake_with_content = await _load_file_content(context, wake)
            verdict = await classify_wake(context, model, routine.triage, wake_with_content)
        else:
            verdict = TriageVerdict(FALLBACK_CATEGORY, "default", "The skill no longer has `triage`.")
        step = TriageStep(
            call_key=f"wake:{wake_id}",
            wake_id=wake_id,
            category=verdict.category.name,
            classifier=verdict.classifier,
            reason=f"{wake.summary}: {verdict.reason}",
        )
        journal.defer_step(step)
        async with journal.write() as tx:
            await triage_results.apply_verdict(tx, context.config, routine, wake_id, verdict)
            await runs.record_progress(tx, journal.run.id, journal.elapsed_seconds)
            await model_outage.end_outage(tx)
        journal.attempt_count = 0
    return f"Sorted {format_count(len(wake_ids), 'wake')}. `harken triage` shows how."


async def _load_file_content(context: Context, wake: Wake) -> Wake:
    """Return `wake` with its file's text, read through the gate, or unchanged if it has no readable file."""
    if wake.file_path is None:
        return wake
    read_context = replace(context, wakes=[wake]).with_call(f"read:{context.journal.run.id}:{wake.id}")
    result = await context.services.perform_call(read_context, "read_file", {"path": wake.file_path})
    return replace(wake, text=f"{wake.summary}\n\n{result.text}") if result.status == "ok" else wake


async def classify_wake(context: Context, model: Model, triage: Triage, wake: Wake) -> TriageVerdict:
    """Ask `model` which category of `triage` fits `wake`. Without a valid reply, the verdict is FALLBACK_CATEGORY."""
    options = {category.name: category.means for category in triage.model_choices}
    prefix = _build_question_prefix(triage)
    question = prefix + _format_item(wake, context.profile.triage_excerpt_characters)
    await model.prepare_question(prefix)
    classifier = classification.build_model_classifier(context, model)
    for _ in range(MAX_ATTEMPTS):
        try:
            choice = await classification.classify_text(question, options, classifier)
        except InvalidReplyError as error:
            cause = error.cause
            if not error.is_transient:  # A refused request must not be sent again.
                break
        else:
            assert choice
            reason = urls.defang_links(truncate_line(choice.reason, 300))
            return TriageVerdict(triage.find_category(choice.option) or FALLBACK_CATEGORY, "model", reason)
    return TriageVerdict(FALLBACK_CATEGORY, "default", urls.defang_links(cause))


def _build_question_prefix(triage: Triage) -> str:
    """Return the question up to the item, which ends it. It is the same for each wake, so a server can cache it."""
    categories = "\n".join(f"- {category.name}: {category.means}" for category in triage.model_choices)
    examples_by_category = [
        [(item, reason, category.name) for item, reason in category.examples.items()]
        for category in triage.model_choices
    ]
    # The categories alternate, so that the order favors none of them.
    interleaved_examples = filter(None, chain.from_iterable(zip_longest(*examples_by_category)))
    examples = "".join(
        f"\n{fence_untrusted(item)}\n{json.dumps({'reason': reason, 'category': name}, ensure_ascii=False)}\n"
        for item, reason, name in interleaved_examples
    )
    if examples:
        examples = f"\nExamples:\n{examples}\nThe item to sort:"
    return read_prompt("triage").format(categories=categories, examples=examples, item="")


def _format_item(wake: Wake, max_characters: int) -> str:
    """Return the fenced summary of `wake` and `max_characters` of its content, without quotations and URL paths."""
    text = _LINK.sub(r"\1/…", _QUOTED.sub("", wake.content[: 40 * max_characters]))
    return fence_untrusted(f"{truncate_line(wake.summary, 250)}\n{truncate_line(text, max_characters)}".strip())
