"""Separate the owner's words from the quoted text in runs of lines that start with ">"."""

import re
from dataclasses import replace
from itertools import groupby

from harken.integrations.mail import footers, quote_headers
from harken.integrations.mail.quote_headers import Origin
from harken.integrations.mail.reply_phrases import normalize_text
from harken.integrations.mail.word_alignment import (
    MIN_MATCHED_WORDS,
    Word,
    align_words,
    extract_own_text,
    join_keys,
    split_words,
)

MIN_MATCHED_CHARACTERS = 20
QUOTE_MARKS = re.compile(r"\s{0,3}>(?:\s{0,3}>)* ?")

type Edits = dict[int, str | None]  # by line index: what remains of the line, or None


def edit_quoted_runs(lines: list[str], sent_text: str | None, origin: Origin, *, is_mutable: bool) -> Edits:
    """Return an edit for each line of each run that quotes `sent_text`. Any other run is the owner's quotation.

    Words that `sent_text` lacks remain with a quote mark, so that they can prevent an exact answer but never be one.
    """
    groups = groupby(range(len(lines)), key=lambda index: bool(QUOTE_MARKS.match(lines[index])))
    runs = [list(indexes) for is_marked, indexes in groups if is_marked]
    if sent_text is None:
        return {index: None for run in runs for index in run}
    sent_words = split_words(sent_text.split("\n"))
    edits: Edits = {}
    for run in runs:
        attribution = quote_headers.find_attribution(lines, run[0], origin)
        is_attributed = any(origin.is_named_in(lines[index]) for index in attribution or ())
        run_lines = [lines[index] for index in run]
        own_texts = _find_own_texts(run_lines, sent_words, origin, bool(attribution), is_mutable)
        is_other_notice = bool(edits) or is_mutable or _has_subject_label(run_lines[0], origin)
        if own_texts is None and is_attributed and is_other_notice:
            edits |= dict.fromkeys(attribution or ())
            own_texts = {}
        if own_texts is not None:
            edits |= dict.fromkeys(run)
            edits |= {run[offset]: f"> {text}" for offset, text in own_texts.items()}
    return edits


def _has_subject_label(line: str, origin: Origin) -> bool:
    """Return whether the quoted `line` starts with the label of `origin.subject`, such as "Approve:"."""
    label, colon, _ = origin.subject.partition(":")
    return bool(colon) and QUOTE_MARKS.sub("", line, count=1).startswith(f"{label}:")


def _find_own_texts(
    lines: list[str], sent_words: list[Word], origin: Origin, has_attribution: bool, is_mutable: bool
) -> dict[int, str] | None:
    """Return the owner's text in the run `lines` by line index, or None if the run does not quote `sent_words`."""
    texts = [QUOTE_MARKS.sub("", line, count=1) for line in lines]
    words = split_words(texts)
    sent_keys = join_keys(sent_words)
    subject_keys = join_keys(split_words([origin.subject]))
    quoted_indexes = align_words(words, sent_words, is_marked=True)
    if not quoted_indexes and (join_keys(words) in sent_keys or join_keys(words) in subject_keys):  # an excerpt
        return {}
    line_groups = groupby(range(len(words)), key=lambda index: words[index].line_index)
    word_indexes_by_line = {line_index: list(indexes) for line_index, indexes in line_groups}
    for indexes in word_indexes_by_line.values():  # The alignment matches a repeated or moved line only once.
        is_unmatched_line = len(indexes) >= MIN_MATCHED_WORDS and quoted_indexes.isdisjoint(indexes)
        if is_unmatched_line and join_keys([words[index] for index in indexes]) in sent_keys:
            quoted_indexes.update(indexes)
    matched_length = sum(len(words[index].key) for index in quoted_indexes)
    is_substantial = 2 * len(quoted_indexes) >= min(len(words), len(sent_words))
    if not quoted_indexes or not (is_substantial or matched_length >= MIN_MATCHED_CHARACTERS):
        is_only_attribution = quote_headers.find_introduction(texts, origin) == _find_nonblank_range(texts)
        return {} if is_only_attribution else None
    first_index = words[min(quoted_indexes)].line_index
    last_index = words[max(quoted_indexes)].line_index
    depths = [line.removesuffix(text).count(">") for line, text in zip(lines, texts, strict=True)]
    foreign_indexes = _find_preamble(texts[:first_index], origin, has_attribution)
    foreign_indexes |= _find_trailer(texts, depths, last_index, origin)
    foreign_indexes.update(
        index for index in range(first_index) if join_keys(split_words([texts[index]])) == subject_keys
    )
    if is_mutable:
        foreign_indexes.update(range(last_index + 1))
    own_texts = {}
    for line_index, indexes in word_indexes_by_line.items():
        own_indexes = [index for index in indexes if index not in quoted_indexes]
        if own_indexes and line_index not in foreign_indexes:
            own_texts[line_index] = extract_own_text(texts[line_index], words, own_indexes)
    return own_texts


def _find_nonblank_range(texts: list[str]) -> range:
    indexes = [index for index, text in enumerate(texts) if normalize_text(text)] or [0]
    return range(indexes[0], indexes[-1] + 1)


def _find_preamble(texts: list[str], origin: Origin, has_attribution: bool) -> set[int]:
    """Return the indexes of the header, banners and intermediate replies in `texts`, the lines above the notice."""
    indexes = footers.find_boilerplate(texts, range(len(texts)))
    introduction = quote_headers.find_introduction(texts, origin)
    if introduction is None:
        return indexes
    # If two mails are introduced, the text between the introductions is the body of the outer mail.
    outer_introduction = quote_headers.find_introduction(texts[: introduction.start], origin.include_owner())
    start = outer_introduction.start if outer_introduction else introduction.start
    return indexes | set(range(0 if has_attribution else start, introduction.stop))


def _find_trailer(texts: list[str], depths: list[int], last_index: int, origin: Origin) -> set[int]:
    """Return the indexes of the footers and earlier mails below `last_index`, the last line of the notice."""
    start = last_index + 1
    indexes = {index for index in range(start, len(texts)) if depths[index] > depths[last_index]}
    trailing_texts = ["" if index < start or index in indexes else text for index, text in enumerate(texts)]
    for index in [index for index in indexes if index - 1 not in indexes]:
        indexes.update(quote_headers.find_attribution(trailing_texts, index, replace(origin, is_known=False)) or ())
    if header := quote_headers.find_header_block(trailing_texts, origin.include_owner()):
        indexes.update(range(header.start, len(texts)))
    return indexes | footers.find_quoted_footers(trailing_texts, range(start, len(texts)))
