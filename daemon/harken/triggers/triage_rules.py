"""The part of triage that needs no model: the rules, and the digest."""

from harken.common.email_addresses import Address, matches_address_pattern
from harken.common.text import contains_pattern, format_count, truncate_line
from harken.config import Config
from harken.security.taint import Taint, is_local_only
from harken.skills.skill import Skill
from harken.skills.triage import Category, Outcome, Triage, TriageRule
from harken.store import Sql, heartbeats, notices, preferences, skills, threads, triage_results, wakes
from harken.store.notice_details import NoticeDetails
from harken.store.preferences import Preference
from harken.store.triage_results import TriageVerdict
from harken.store.wakes import Wake

MAX_ITEMS_PER_SECTION = 40  # A digest has one section for each category.


async def triage_wake(tx: Sql, config: Config, routine: Skill, wake: Wake) -> None:
    """Store `wake` and classify it by a preference or a rule, or else assign it to a triage run of `routine`."""
    assert routine.triage
    wake_id = await triage_results.add_unclassified_wake(tx, routine, wake)
    sender = wake.payload.sender.casefold()
    preference = await preferences.find_preference(tx, routine.name, sender) if sender else None
    verdict = _apply_preference(routine.triage, preference) if preference else classify_by_rules(routine.triage, wake)
    if verdict:
        await triage_results.apply_verdict(tx, config, routine, wake_id, verdict)
        await heartbeats.update_detail(tx, heartbeats.format_routine_name(routine.name), "Sorted by a rule.")
    else:
        await report_blocked_alerts(tx, await triage_results.assign_to_triage_run(tx, routine, wake_id))


async def report_blocked_alerts(tx: Sql, run_id: int | None = None) -> None:
    """Notify the owner of wakes that rules alone mark as urgent, while the budget or a model outage blocks triage."""
    for routine_name, wake in await triage_results.claim_blocked_wakes(tx, run_id):
        routine = await skills.find_skill(tx, routine_name)
        if routine and routine.triage and (reason := _explain_urgency(routine.triage, wake)):
            await triage_results.report_unclassified_wake(tx, routine, wake, reason)


def _explain_urgency(triage: Triage, wake: Wake) -> str | None:
    """Return why `wake` may be urgent, or None.

    It may be if it matches a rule, which then has no category, or contains a `tell_if` keyword or the name of a
    category with the outcome `tell`.
    """
    if rule := next((rule for rule in triage.rules if _is_match(rule, wake)), None):
        return f"The rule: {rule}."
    keywords = [keyword for category in triage.model_choices for keyword in category.tell_if]
    keywords += [category.name for category in triage.model_choices if "tell" in category.then]
    keyword = triage_results.find_keyword(keywords, wake)
    return f'It says "{keyword}".' if keyword else None


def _apply_preference(triage: Triage, preference: Preference) -> TriageVerdict:
    outcome: Outcome
    if preference.kind == "more":
        outcome = "tell"
    elif preference.kind == "less" and triage.has_digest:
        outcome = "digest"
    else:
        outcome = "ignore"
    name = "wanted" if preference.kind == "more" else "less wanted"
    return TriageVerdict(Category(name=name, then=(outcome,)), "rule", f"Your preference {preference.id}: {preference}")


def classify_by_rules(triage: Triage, wake: Wake) -> TriageVerdict | None:
    """Return the verdict of the first rule that matches `wake`, or None if the model must classify it.

    If no rule assigns a category and the model would have only one choice, return that choice.
    """
    rule = next((rule for rule in triage.rules if _is_match(rule, wake)), None)
    if rule and rule.category and (category := triage.find_category(rule.category)):
        return TriageVerdict(category, "rule", f"The rule: {rule}.")
    if len(triage.model_choices) == 1:
        return TriageVerdict(triage.model_choices[0], "default", "No rule matches it.")
    return None


def _is_match(rule: TriageRule, wake: Wake) -> bool:
    values = wake.payload.serialize()  # The keys of a rule are those of the stored form, for every trigger.
    sender = Address(values.get("from", ""), values.get("sender", ""))
    recipients = [Address(values.get("to", ""), address) for address in values.get("recipients", ())]
    return (
        (not rule.sender or any(matches_address_pattern(pattern, sender) for pattern in rule.sender))
        and (not rule.to or any(matches_address_pattern(pattern, to) for pattern in rule.to for to in recipients))
        and all(
            not patterns or any(contains_pattern(pattern, values.get(key, "")) for pattern in patterns)
            for key, patterns in (("subject", rule.subject), ("name", rule.name), ("title", rule.title))
        )
        and rule.bulk in (None, values.get("bulk", False))
        and rule.automatic in (None, values.get("automatic", False))
    )


async def send_digest(tx: Sql, routine: Skill, wake: Wake) -> None:
    """Store the timer `wake`, and add one notice with the items held for the digest of `routine`, if there are any."""
    assert routine.triage
    items = await triage_results.list_digest_items(tx, routine.name)
    taint = Taint(f"what {routine.name} held back", local_only=any(is_local_only(item.taint) for item in items))
    thread_id = await threads.create_thread(tx, f"{routine.name}: digest", routine.name, taint=taint)
    await wakes.add_wake(tx, wake, thread_id)
    lines_by_category: dict[str | None, list[str]] = {
        None: [],
        **{category.name: [] for category in routine.triage.categories},
    }
    for item in items:
        line = " ".join(filter(None, ["-", truncate_line(item.summary, 160), item.link]))
        lines_by_category.setdefault(item.category, []).append(line)
    if items:
        body = "\n\n".join(
            _format_section(name or "not sorted yet", lines) for name, lines in lines_by_category.items() if lines
        )
        title = f"{routine.name}: {format_count(len(items), 'item')} since the last digest"
        details = NoticeDetails(is_digest=True)
        notice = await notices.add_notice(tx, "message", title, body, thread_id=thread_id, taint=taint, details=details)
        await triage_results.mark_digest_sent(tx, routine.name, notice.id)
    detail = f"Sent a digest of {format_count(len(items), 'item')}." if items else "Nothing was held for the digest."
    await heartbeats.update_detail(tx, heartbeats.format_routine_name(routine.name), detail)


def _format_section(name: str, lines: list[str]) -> str:
    section_lines = [f"{name.capitalize()} ({len(lines):,})", *lines[:MAX_ITEMS_PER_SECTION]]
    if len(lines) > MAX_ITEMS_PER_SECTION:
        section_lines.append(f"… and {len(lines) - MAX_ITEMS_PER_SECTION:,} more: see `harken triage`.")
    return "\n".join(section_lines)
