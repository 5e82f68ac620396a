"""How prompts, results and retries adapt to a model's capabilities. This module imports no model library."""

from dataclasses import dataclass

from harken.config import ModelSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelProfile:
    """The limits and formats that suit one class of models."""

    is_small: bool  # It cannot choose tools reliably, so it gets the small-model policy and fewer native tools.
    supports_images: bool
    can_continue_reply: bool  # It follows the instruction to continue a reply that reached the token limit.
    uses_compact_results: bool  # Listings omit extra columns and ids, which it would copy into names and reports.
    invents_memories: bool  # It calls `remember` with its own guesses, so the text must come from the owner's words.
    max_answer_retries: int  # Answers of one attempt that the review may reject before the run fails.
    max_incomplete_replies: int  # In one step.
    review_page_divisor: int  # The calls shown to a reviewer take `Context.page_size` divided by this.
    triage_excerpt_characters: int
    min_suggestion_score: float  # For suggesting an operation or a routine, on top of the general threshold.


DEFAULT_PROFILE = ModelProfile(
    is_small=False,
    supports_images=True,
    can_continue_reply=True,
    uses_compact_results=False,
    invents_memories=False,
    max_answer_retries=2,
    max_incomplete_replies=4,
    review_page_divisor=1,
    triage_excerpt_characters=2000,
    min_suggestion_score=0.0,
)

SMALL_PROFILE = ModelProfile(
    is_small=True,
    supports_images=False,
    can_continue_reply=False,
    uses_compact_results=True,
    invents_memories=True,
    max_answer_retries=1,
    max_incomplete_replies=2,
    review_page_divisor=4,
    triage_excerpt_characters=500,  # The embedded model reads about 100 characters a second.
    min_suggestion_score=0.5,  # It follows any suggestion, so it gets only near-certain ones.
)


def get_model_profile(settings: ModelSettings) -> ModelProfile:
    """Return the profile of the model that `settings` configures. Only the embedded model counts as small."""
    return SMALL_PROFILE if settings.is_embedded else DEFAULT_PROFILE
