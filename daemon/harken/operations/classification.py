"""Classification of a text into fixed options, by a chain of classifiers of which each may abstain."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import create_model

from harken.operations.operation import Context
from harken.store.search_index import SKILLS_CAPABILITY
from harken_memory.fts_tokenizer import extract_keywords

if TYPE_CHECKING:
    from harken.models.model import Model

MIN_KEYWORD_OVERLAP_RATIO = 0.6  # The fraction of keywords that two similar texts share.
MIN_SEMANTIC_SCORE = 0.8  # The index score from which two texts count as equivalent.


@dataclass(frozen=True)
class Choice:
    """The name of the selected option, and the reason for selecting it."""

    option: str
    reason: str


Options = Mapping[str, str]  # The description of each option, by its name.
Classifier = Callable[[str, Options], Awaitable[Choice | None]]


async def classify_text(text: str, options: Options, *classifiers: Classifier) -> Choice | None:
    """Return the first choice of `classifiers` for `text`, or None if all abstain or `options` is empty."""
    if not options:
        return None
    for classifier in classifiers:
        if choice := await classifier(text, options):
            return choice
    return None


def has_similar_keywords(first_text: str, second_text: str) -> bool:
    """Return whether the texts share at least MIN_KEYWORD_OVERLAP_RATIO of the larger set of keyword stems."""
    first_stems = _extract_stems(first_text)
    second_stems = _extract_stems(second_text)
    min_shared_count = max(1, MIN_KEYWORD_OVERLAP_RATIO * max(len(first_stems), len(second_stems)))
    return len(first_stems & second_stems) >= min_shared_count


def _extract_stems(text: str) -> set[str]:
    return {keyword.rstrip("s")[:6] for keyword in extract_keywords(text)}


async def classify_by_keywords(text: str, options: Options) -> Choice | None:
    """Return the first option whose description has keywords similar to those of `text`, or None."""
    for name, description in options.items():
        if has_similar_keywords(text, description):
            return Choice(name, "It has the same words.")
    return None


def build_semantic_classifier(context: Context) -> Classifier:
    """Return a classifier that searches the skill index. Its options must be names of skills or routines."""

    async def classify_by_meaning(text: str, options: Options) -> Choice | None:
        for hit in await context.services.index.search(text, 5, SKILLS_CAPABILITY):
            if hit.name in options and hit.score >= MIN_SEMANTIC_SCORE:
                return Choice(hit.name, "It means the same.")
        return None

    return classify_by_meaning


def build_model_classifier(context: Context, model: Model) -> Classifier:
    """Return a classifier that sends its text to `model` as the entire prompt, and never abstains.

    It raises the model's error if the answer is not one of the options.
    """

    async def classify_by_model(text: str, options: Options) -> Choice:
        category_type: Any = Literal[tuple(options)]
        answer_type = create_model("verdict", reason=(str, ...), category=(category_type, ...))
        answer = (await model.request_structured_answer(text, answer_type, context.usage.record)).model_dump()
        return Choice(answer["category"], answer["reason"])

    return classify_by_model
