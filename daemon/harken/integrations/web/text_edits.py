"""Tell a corrected text from a different one."""

import re
from difflib import SequenceMatcher
from enum import Enum, auto

MIN_CORRECTION_RATIO = 0.7  # of the words of the shorter text, which a correction retains
MIN_RELATED_RATIO = 0.4
MIN_TYPO_RATIO = 0.75  # of the letters of a word
MIN_WORD_LENGTH = 3  # A shorter word, such as the "B" of "Gate B", is too short to show a typo or a topic.


class Edit(Enum):
    """How a text differs from its previous version."""

    NONE = auto()
    UNKNOWN = auto()  # The texts differ, but one of them is not available.
    CORRECTION = auto()  # Typos were corrected, or words were only inserted or deleted.
    SUBSTITUTION = auto()  # A word or a number was replaced.
    REPLACEMENT = auto()  # The texts have few words in common.


def classify_edit(old_text: str, new_text: str) -> Edit:
    """Classify the edit between two texts that are known to differ, from their excerpts `old_text` and `new_text`."""
    if not (old_text and new_text):
        return Edit.UNKNOWN
    old_words = re.findall(r"\w+|[^\w\s.,:;!?'\"-]", old_text)
    new_words = re.findall(r"\w+|[^\w\s.,:;!?'\"-]", new_text)
    retained_count = 0
    has_substitution = False
    for operation, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_words, new_words).get_opcodes():
        old_phrase = "".join(old_words[old_start:old_end])
        new_phrase = "".join(new_words[new_start:new_end])
        if operation == "equal" or (operation == "replace" and _is_typo(old_phrase, new_phrase)):
            retained_count += min(old_end - old_start, new_end - new_start)
        elif operation == "replace":
            has_substitution = True
    word_count = min(len(old_words), len(new_words))
    if retained_count >= MIN_CORRECTION_RATIO * word_count and not has_substitution:
        return Edit.CORRECTION
    if retained_count >= MIN_RELATED_RATIO * word_count or max(len(old_text), len(new_text)) < MIN_WORD_LENGTH:
        return Edit.SUBSTITUTION
    return Edit.REPLACEMENT


def _is_typo(old_phrase: str, new_phrase: str) -> bool:
    if re.findall(r"\d+", old_phrase) != re.findall(r"\d+", new_phrase):
        return False
    if sorted(old_phrase) == sorted(new_phrase):
        return True
    has_same_length = len(old_phrase) == len(new_phrase) >= MIN_WORD_LENGTH
    if has_same_length and sum(old != new for old, new in zip(old_phrase, new_phrase, strict=True)) == 1:
        return True
    return SequenceMatcher(None, old_phrase, new_phrase).ratio() >= MIN_TYPO_RATIO
