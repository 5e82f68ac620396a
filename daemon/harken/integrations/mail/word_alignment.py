"""Align the words of a reply with those of the sent text, tolerating what mail programs do to a quotation."""

import html
import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from harken.integrations.mail.reply_phrases import LINK_TARGET

MIN_MATCHED_WORDS = 4  # A shorter match counts only if it is a whole line of the notice.

_IDEOGRAPHS = "\u0e00-\u0e7f\u3000-\u9fff\uff00-\uffef"  # Scripts that are wrapped between any two characters.
_WORD = re.compile(rf"[{_IDEOGRAPHS}]|[^\s{_IDEOGRAPHS}]+")
# What a mail program inserts after a link: its target or address in brackets, or a footnote number.
_LINK_ANNOTATION = re.compile(r"(?:[<(\[]?(?:https?://|mailto:|tel:)\S+[>)\]]|\[\d{1,2}\])[.,;:!?]?")
_ASCII_KEY_PART = re.compile(r"[a-z0-9]+|(?<=\d)[.,:](?=\d)")
_SIGN = re.compile(r"~~|[$%]|^[-+](?=\d)")  # "~~" is struck-out text.
_SUBSTITUTE_CHARACTERS = "\ufffc\ufffd"


@dataclass(frozen=True)
class Word:
    """A word and its position in its line. Words are compared by `key`."""

    text: str
    key: str
    line_index: int
    start: int
    end: int


def split_words(lines: list[str], first_index: int = 0) -> list[Word]:
    """Return the words of `lines` from `first_index` on, without link annotations and bare punctuation."""
    words: list[Word] = []
    for line_index in range(first_index, len(lines)):
        line = LINK_TARGET.sub(lambda match: " " * len(match[0]), lines[line_index])
        for match in _WORD.finditer(line):
            text = unicodedata.normalize("NFC", html.unescape(match[0])).lower()
            key = _compute_word_key(text)
            is_repeated_address = "@" in text and bool(words) and words[-1].key == key
            if key and not is_repeated_address and not _LINK_ANNOTATION.fullmatch(text):
                words.append(Word(text, key, line_index, *match.span()))
    return words


def _compute_word_key(text: str) -> str:
    """Ignore the non-ASCII characters of a word that has ASCII ones, since a gateway may replace them."""
    if "://" in text:
        return "://"  # Link scanners rewrite a URL completely.
    return "".join(_ASCII_KEY_PART.findall(text)) or _extract_non_ascii(text)


def _extract_non_ascii(text: str) -> str:
    """Return the non-ASCII letters, digits and symbols of `text`."""
    characters = (character for character in text if not character.isascii())
    visible_characters = (character for character in characters if character not in _SUBSTITUTE_CHARACTERS)
    return "".join(character for character in visible_characters if unicodedata.category(character)[0] in "LNS")


def join_keys(words: list[Word]) -> str:
    """Return the keys of `words`, joined and surrounded by spaces, so that a substring test matches whole words."""
    return " ".join(["", *(word.key for word in words), ""])


def align_words(words: list[Word], sent_words: list[Word], *, is_marked: bool = False) -> set[int]:
    """Return the indexes of the `words` that quote `sent_words`.

    `is_marked` states that `words` have quote marks. Then a short match also counts if it resumes the previous one.
    """
    joined_keys = join_keys(words)
    offset = joined_keys.rfind(join_keys(sent_words))
    if offset >= 0:  # An intact copy needs no diff.
        start = joined_keys.count(" ", 0, offset)
        return _exclude_edited_words(words, start, sent_words)
    quoted_indexes: set[int] = set()
    next_sent_index = 0
    matcher = SequenceMatcher(None, [word.key for word in words], [word.key for word in sent_words], autojunk=False)
    for operation, start, end, sent_start, sent_end in matcher.get_opcodes():
        is_long = end - start >= MIN_MATCHED_WORDS or _has_whole_line(sent_words, sent_start, sent_end)
        is_resumed = start - 1 in quoted_indexes or (is_marked and sent_start == next_sent_index)
        if operation == "equal" and (is_long or is_resumed):
            quoted_indexes |= _exclude_edited_words(words, start, sent_words[sent_start:sent_end])
            next_sent_index = sent_end
        elif operation == "replace" and _fold_words(words[start:end]) == _fold_words(sent_words[sent_start:sent_end]):
            quoted_indexes.update(range(start, end))
            next_sent_index = sent_end
        elif operation == "delete" and start - 1 in quoted_indexes:  # A URL has the same key after it was split.
            is_split_word = _fold_words(words[start - 1 : end]) == _fold_words([sent_words[sent_start - 1]])
            if is_split_word:
                quoted_indexes.update(range(start, end))
    _shift_gaps_to_lines(words, quoted_indexes)
    return quoted_indexes


def _exclude_edited_words(words: list[Word], start: int, sent_words: list[Word]) -> set[int]:
    """Return the indexes from `start` on that match `sent_words`, except those of edited words."""
    return {index for index, sent_word in enumerate(sent_words, start) if not _is_edited(words[index], sent_word)}


def _is_edited(word: Word, sent_word: Word) -> bool:
    """Return whether `word` adds a sign or a non-ASCII character to `sent_word`, which has the same key."""
    return any(part not in sent_word.text for part in (*_extract_non_ascii(word.text), *_SIGN.findall(word.text)))


def _fold_words(words: list[Word]) -> str:
    """Return the text of `words` in a form that is independent of line wrapping and diacritics."""
    text = unicodedata.normalize("NFKD", "".join(word.text for word in words))
    return "".join(_ASCII_KEY_PART.findall(text)) + _extract_non_ascii(text)


def extract_own_text(line: str, words: list[Word], own_indexes: list[int]) -> str:
    """Return the parts of `line` at `own_indexes` of `words`. A long quoted passage between two becomes an ellipsis."""
    spans: list[list[int]] = []
    for index in own_indexes:
        if spans and index - spans[-1][-1] <= MIN_MATCHED_WORDS:
            spans[-1].append(index)
        else:
            spans.append([index])
    return " … ".join(line[words[span[0]].start : words[span[-1]].end] for span in spans)


def _shift_gaps_to_lines(words: list[Word], quoted_indexes: set[int]) -> None:
    """Shift each run of unquoted words onto line boundaries where possible, by updating `quoted_indexes`.

    If an inline answer starts or ends with the same word as a quoted line, the diff may have matched the wrong one.
    """
    groups = groupby(range(len(words)), key=quoted_indexes.__contains__)
    gaps = [list(indexes) for is_quoted, indexes in groups if not is_quoted]
    for gap in gaps:
        for step in (-1, 1):
            start = gap[0]
            end = gap[-1] + 1
            while is_mid_line(words, start) or is_mid_line(words, end):
                gained_index = start - 1 if step < 0 else end
                released_index = end - 1 if step < 0 else start
                if gained_index not in quoted_indexes or words[gained_index].key != words[released_index].key:
                    break
                start += step
                end += step
            else:
                quoted_indexes.update(gap)
                quoted_indexes.difference_update(range(start, end))
                break


def is_mid_line(words: list[Word], index: int) -> bool:
    """Return whether `words[index]` is on the same line as the word before it."""
    return 0 < index < len(words) and words[index - 1].line_index == words[index].line_index


def _has_whole_line(words: list[Word], start: int, end: int) -> bool:
    """Whether `words[start:end]` includes a whole line."""
    return sum(not is_mid_line(words, index) for index in range(start, end + 1)) >= 2
