"""Suggest a few skills and operations in the initial prompt, whose size does not depend on how many exist."""

from collections.abc import Collection

from harken.operations.builtin import discovery
from harken.operations.operation import Context
from harken.operations.search_index import SearchHit
from harken.store import skills
from harken.store.search_index import SKILLS_CAPABILITY

MAX_SUGGESTED_SKILLS = 5
MAX_SUGGESTED_OPERATIONS = 4
MIN_SCORE = 0.27  # A match with a lower score is not worth its tokens.
MAX_SCORE_MARGIN = 0.15  # The largest allowed difference from the best score.


async def build_suggestions(context: Context, query: str, native_tool_names: Collection[str]) -> str:
    """Return a prompt section with the skills and non-native operations that best match `query`, or "".

    There are no suggestions if they are disabled, or if `execute_operation` is not in `native_tool_names`.
    """
    if "suggestions" in context.config.worker.without or "execute_operation" not in native_tool_names:
        return ""
    search_limit = 3 * (MAX_SUGGESTED_SKILLS + MAX_SUGGESTED_OPERATIONS)
    hits = await discovery.search_available_entries(context, query[:2000], search_limit)
    matches = [hit for hit in hits if hit.score >= max(MIN_SCORE, hits[0].score - MAX_SCORE_MARGIN)]
    skill_hits = await _select_skills(context, matches)
    operation_hits = _select_operations(context, matches, native_tool_names)
    sections = [
        ("Skills. If one fits, get its instructions with load_operation(id):", skill_hits),
        ("More operations, to call with execute_operation(id, args):", operation_hits),
    ]
    texts = []
    for heading, section_hits in sections:
        if section_hits:
            lines = [discovery.format_search_hit(context, hit, trusted_only=True) for hit in section_hits]
            texts.append("\n".join([heading, *lines]))
    if tie_warning := discovery.format_tie_warning(context, matches):
        texts.append(tie_warning)
    return "\n\n".join(texts)


async def _select_skills(context: Context, matches: list[SearchHit]) -> list[SearchHit]:
    """Return the skills to suggest. If the owner has only a few, a thread's first prompt lists them all."""
    journal = context.journal
    selected_hits: dict[str, SearchHit] = {}
    for hit in matches:
        if (
            hit.capability == SKILLS_CAPABILITY
            and hit.name != journal.run.routine
            and len(selected_hits) < MAX_SUGGESTED_SKILLS
        ):
            skill = await skills.find_skill(journal.db, hit.name)
            is_weak_match = hit.score < context.profile.min_suggestion_score
            if skill and not skill.say and not (skill.wakes and (journal.run.is_background or is_weak_match)):
                selected_hits[hit.name] = hit
    if not journal.previous_steps and not journal.run.is_background:
        installed_skills = await skills.list_non_routine_skills(journal.db, MAX_SUGGESTED_SKILLS + 1)
        if len(installed_skills) <= MAX_SUGGESTED_SKILLS:
            for skill in installed_skills:
                selected_hits.setdefault(skill.name, SearchHit(SKILLS_CAPABILITY, skill.name, skill.description, 0))
    return list(selected_hits.values())[:MAX_SUGGESTED_SKILLS]


def _select_operations(
    context: Context, matches: list[SearchHit], native_tool_names: Collection[str]
) -> list[SearchHit]:
    if context.routine and context.routine.allowed_tools is not None and context.journal.run.is_background:
        return []
    hits = [hit for hit in matches if hit.capability != SKILLS_CAPABILITY and hit.name not in native_tool_names]
    hits = [hit for hit in hits if hit.score >= context.profile.min_suggestion_score]
    return [hit for hit in hits if not context.operations[hit.name].is_native_tool][:MAX_SUGGESTED_OPERATIONS]
