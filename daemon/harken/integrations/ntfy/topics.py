"""Generate the name of an ntfy topic, and estimate whether a name can be guessed.

No test can prove that a name is random. This one counts only the characters that follow no pattern which people use,
so it rejects some random names rather than accept a phrase.
"""

import math
import os
import re
from itertools import groupby, pairwise

MIN_ENTROPY_BITS = 56
MAX_SPAN_CHARACTERS = 32  # the bits must lie this close together, so that the leftovers of a long phrase do not add up
GENERATED_BYTES = 16

_SEQUENCES = ("01234567890", "abcdefghijklmnopqrstuvwxyz", "qwertyuiop", "asdfghjkl", "zxcvbnm", "qwertzuiop", "azerty")
_KEYBOARD_COLUMNS = "1qaz2wsx3edc4rfv5tgb6yhn7ujm8ik9ol0p"
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HEXADECIMAL = re.compile(r"[0-9a-f]{12,}|[0-9A-F]{12,}")
_HEXADECIMAL_WORD = re.compile(r"(?i)dead|beef|cafe|babe|face|feed|fade|deaf|f00d|d00d|c0de|c0ffee|decade|decaf|badd")
_DATE_OR_NUMBER = re.compile(r"\d{5,}|(?:19|20)\d\d")
_DIGITS_AS_LETTERS = str.maketrans("013457", "oieast")
# Pairs of letters that are frequent in English words.
_COMMON_BIGRAM = re.compile(
    "a[bcdgiklmnprstvy]|b[aeloruy]|c[aehiklortu]|d[aeios]|e[acdelmnprstvwx]|f[aeiloru]|g[aehior]|h[aeiot]"
    "|i[acdefglmnorstv]|k[ei]|l[adeilosy]|m[aeiopy]|n[acdegiost]|o[cdflmnoprstuvw]|p[aeilopr]|qu|r[adeikmnostuy]"
    "|s[aehiopstu]|t[aehiorstuy]|u[celmnprst]|v[aei]|w[aehio]|yo"
)
_WORD_SHAPE = re.compile(r"[A-Z]?[a-z013]+|[A-Z013]+")  # the digits stand for o, i and e
_VOWELS = frozenset("aeiouy013")
_SYLLABLE_WINDOW = 5


def generate_topic() -> str:
    """Return a random topic name that `is_guessable` does not reject."""
    while True:
        topic = f"harken-{os.urandom(GENERATED_BYTES).hex()}"
        if not is_guessable(topic):
            return topic


def is_guessable(topic: str) -> bool:
    """Return whether the estimated entropy of `topic` is below MIN_ENTROPY_BITS."""
    return estimate_entropy_bits(topic) < MIN_ENTROPY_BITS


def estimate_entropy_bits(topic: str) -> float:
    """Return a pessimistic estimate of the randomness in `topic`."""
    topic = _UUID.sub(lambda match: match[0].replace("-", ""), topic)
    segments = re.findall(r"[A-Za-z0-9]+", topic)
    bits = [character_bits for segment in segments for character_bits in _estimate_segment_bits(segment)]
    for index in _find_predictable_indexes("".join(segments).lower()):
        bits[index] = 0
    return max((sum(bits[start : start + MAX_SPAN_CHARACTERS]) for start in range(len(bits))), default=0)


def _estimate_segment_bits(segment: str) -> list[float]:
    """Return the bits of each character of an alphanumeric `segment`. Words and numbers count for nothing."""
    character_classes = [(character.isdigit(), character.isupper()) for character in segment]
    class_run_count = sum(1 for _ in groupby(character_classes))
    if class_run_count < 4:  # a word, a number, or one followed by the other
        return [0] * len(segment)
    if _HEXADECIMAL.fullmatch(segment):
        alphabet_size = 16
        spans = [match.span() for match in _HEXADECIMAL_WORD.finditer(segment)]
    else:
        alphabet_size = 36 if segment.islower() or segment.isupper() else 62
        spans = [match.span() for match in _DATE_OR_NUMBER.finditer(segment)]
        spans += _find_english_spans(segment)
        spans += _find_pronounceable_spans(segment)
    bits = [math.log2(alphabet_size)] * len(segment)
    for start, end in spans:
        bits[start:end] = [0] * (end - start)
    return bits


def _find_english_spans(segment: str) -> list[tuple[int, int]]:
    """Find runs of frequent letter pairs, in any letter case. Of a lone pair, only the second letter is predictable."""
    text = segment.lower().translate(_DIGITS_AS_LETTERS)
    pair_starts = {index for index in range(len(text)) if _COMMON_BIGRAM.match(text, index)}
    return [(index if index + 1 in pair_starts else index + 1, index + 2) for index in pair_starts]


def _find_pronounceable_spans(segment: str) -> list[tuple[int, int]]:
    """Find what could be part of a word in any language, also where digits replace letters."""
    spans = []
    for start in range(len(segment) - _SYLLABLE_WINDOW + 1):
        window = segment[start : start + _SYLLABLE_WINDOW]
        shape = "".join("v" if character in _VOWELS else "c" for character in window.lower())
        is_pronounceable = "cccc" not in shape if window.isalpha() else "ccc" not in shape
        if is_pronounceable and _WORD_SHAPE.fullmatch(window):
            spans.append((start, start + _SYLLABLE_WINDOW))
    return spans


def _find_predictable_indexes(text: str) -> set[int]:
    """Find the characters that repeat earlier text, or continue a run along the alphabet or the keyboard."""
    indexes: set[int] = set()
    for index in range(2, len(text)):
        trigram = text[index - 2 : index + 1]
        if trigram in text[:index]:
            indexes.update(range(index - 2, index + 1))
    for pattern in (r"\d", r"([a-z])\1*"):  # interleaved runs, as in a1b2c3 and Aa1Bb2Cc3
        matches = list(re.finditer(pattern, text))
        for first, second, third in zip(matches, matches[1:], matches[2:], strict=False):
            if _is_sequence(first[0][0] + second[0][0] + third[0][0]):
                indexes.update(range(*third.span()))
    for index in range(len(text) - 3):
        if text[index : index + 4] in _KEYBOARD_COLUMNS:
            indexes.update(range(index, index + 4))
    return indexes


def _is_sequence(trigram: str) -> bool:
    if all(left == right for left, right in pairwise(trigram)):
        return True
    return any(trigram in sequence or trigram[::-1] in sequence for sequence in _SEQUENCES)
