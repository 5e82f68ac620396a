"""Remove the quotation of a notice from a reply, by comparing the reply with the text that was sent.

A line is removed for what it says, not for how it looks, so the owner's own lists, rules and quotations stay.
"""

from itertools import groupby

from harken.integrations.mail import footers, quote_headers
from harken.integrations.mail.quote_headers import Origin
from harken.integrations.mail.quoted_runs import QUOTE_MARKS, Edits, edit_quoted_runs
from harken.integrations.mail.reply_phrases import normalize_text
from harken.integrations.mail.word_alignment import Word, align_words, extract_own_text, is_mid_line, split_words

MIN_COPY_RATIO = 0.8  # With this share of the notice's words, a quotation counts as complete.


def split_own_text(text: str, sent_text: str | None, origin: Origin, *, is_mutable: bool = False) -> list[str]:
    """Return the sections of the reply `text` that remain without the quotation of `sent_text` and its introduction.

    If `sent_text` is None, every marked line counts as quoted, and so does everything below a header block.
    With `is_mutable` the quotation may differ from `sent_text`, so all from its header to its last match is removed.
    """
    lines = text.split("\n")
    if intermediate_reply := quote_headers.find_intermediate_reply(lines, origin):
        del lines[intermediate_reply.start : intermediate_reply.stop]
    sent_text = sent_text and _select_rendering(sent_text, text)
    edits = edit_quoted_runs(lines, sent_text, origin, is_mutable=is_mutable)
    unmarked_lines = ["" if index in edits else line for index, line in enumerate(lines)]
    header = quote_headers.find_header_block(unmarked_lines, origin)
    if sent_text is None:
        edits |= dict.fromkeys(range(header.stop, len(lines)) if header else ())
    elif edits and not _has_unmarked_quotation(lines, set(edits), header, sent_text):
        edits |= dict.fromkeys(_find_unmarked_continuations(lines, set(edits), sent_text))
    else:
        header = _validate_introduction(lines, quote_headers.find_introduction(unmarked_lines, origin), sent_text)
        start = header.stop if header else 0
        matches = _match_unmarked_quotation(lines, start, sent_text, is_introduced=bool(header))
        edits |= {index: line for index, line in matches.items() if line is None or index not in edits}
        if header and matches:
            edits |= dict.fromkeys(footers.find_boilerplate(lines, range(start, min(matches))))
        if header and is_mutable:
            edits = dict.fromkeys(range(header.stop, max(edits, default=0))) | edits
    if edits and not header:
        header = quote_headers.find_attribution(lines, min(edits), origin)
    edits |= dict.fromkeys(header or ())
    return _apply_edits(lines, edits)


def _select_rendering(sent_text: str, reply_text: str) -> str:
    """Return `sent_text` as the mail program displayed it: some decode its UTF-8 as Windows-1252 and quote that."""
    misdecoded_text = sent_text.encode(errors="replace").decode("cp1252", "replace")
    reply_words = set(reply_text.split())
    return max(sent_text, misdecoded_text, key=lambda rendering: len(reply_words.intersection(rendering.split())))


def _has_unmarked_quotation(lines: list[str], marked_indexes: set[int], header: range | None, sent_text: str) -> bool:
    """Return whether `lines` quote `sent_text` without quote marks.

    Marked lines do not rule this out: the notice may have some, or the owner may quote a line above the rest.
    """
    sent_key = normalize_text(sent_text)
    marked_key = normalize_text("\n".join(lines[index] for index in sorted(marked_indexes)))
    if sent_key not in marked_key and any(map(QUOTE_MARKS.match, sent_text.split("\n"))):
        return True
    if header:
        next_index = next((index for index in range(header.stop, len(lines)) if lines[index].strip()), None)
        return next_index not in marked_indexes
    return sent_key in normalize_text(
        "\n".join(line for index, line in enumerate(lines) if index not in marked_indexes)
    )


def _validate_introduction(lines: list[str], introduction: range | None, sent_text: str) -> range | None:
    """Return `introduction`, unless it lies inside the quotation: a notice can contain such lines."""
    if introduction is None:
        return None
    sent_key = normalize_text(sent_text)
    has_copy = sent_key in normalize_text("\n".join(lines))
    has_copy_below = sent_key in normalize_text("\n".join(lines[introduction.start :]))
    return None if has_copy and not has_copy_below else introduction


def _apply_edits(lines: list[str], edits: Edits) -> list[str]:
    """Return the remaining lines as sections. A section starts after each cut."""
    sections: list[list[str]] = []
    is_after_cut = False
    for index, original_line in enumerate(lines):
        line = edits.get(index, original_line)
        is_after_cut |= index in edits
        if line is None:
            continue
        if line.strip():
            if is_after_cut or not sections:
                sections.append([])
            sections[-1].append(line)
            is_after_cut = False
        elif sections and (sections[-1][-1].strip() or not is_after_cut):
            sections[-1].append(line)
    return ["\n".join(section) for section in sections]


def _find_unmarked_continuations(lines: list[str], quoted_indexes: set[int], sent_text: str) -> list[int]:
    """Return the lines that lost their quote mark when a long quoted line was wrapped."""
    sent_keys = "\n".join(map(normalize_text, sent_text.split("\n")))
    continuations = []
    previous_key = ""
    for index, line in enumerate(lines):
        key = normalize_text(line)
        if index in quoted_indexes:
            previous_key = key
        elif key and previous_key and len(lines[index - 1]) + len(line) > 60 and previous_key + key in sent_keys:
            continuations.append(index)
            previous_key = key
        else:
            previous_key = ""
    return continuations


def _match_unmarked_quotation(lines: list[str], first_index: int, sent_text: str, *, is_introduced: bool) -> Edits:
    """Align the lines from `first_index` on with `sent_text`, and return the edits that remove the matches."""
    words = split_words(lines, first_index)
    sent_lines = sent_text.split("\n")
    sent_words = split_words(sent_lines)
    quoted_indexes = align_words(words, sent_words)
    is_complete = len(quoted_indexes) >= MIN_COPY_RATIO * len(sent_words)
    if not quoted_indexes or not (is_introduced or (is_complete and _is_copy(words, quoted_indexes, sent_words))):
        return {}
    edits: Edits = {}
    for line_index, group in groupby(range(len(words)), key=lambda index: words[index].line_index):
        indexes = list(group)
        own_indexes = [index for index in indexes if index not in quoted_indexes]
        if not own_indexes:
            edits[line_index] = None
        elif len(own_indexes) < len(indexes) and (is_complete or indexes[0] in quoted_indexes):
            edits[line_index] = extract_own_text(lines[line_index], words, own_indexes)
    # A line with no word, such as a rule, is quoted if it lies inside the quotation and the notice has it.
    wordless_lines = {line.strip() for line in sent_lines if not split_words([line])} - {""}
    start = first_index if is_introduced else min(edits, default=0)
    for index in range(start, max(edits, default=0)):
        if lines[index].strip() in wordless_lines:
            edits[index] = None
    return edits


def _is_copy(words: list[Word], quoted_indexes: set[int], sent_words: list[Word]) -> bool:
    """Return whether matched text with no introduction is a quotation, as opposed to a draft that the owner pasted.

    A quotation starts a line, and ends with the last line of the notice, which says how to answer.
    """
    last_line_keys = [word.key for word in sent_words if word.line_index == sent_words[-1].line_index]
    end = max(quoted_indexes) + 1
    final_keys = [word.key for word in words[:end][-len(last_line_keys) :]]
    return final_keys == last_line_keys and not is_mid_line(words, min(quoted_indexes)) and not is_mid_line(words, end)
