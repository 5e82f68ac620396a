"""Find the banners and footers that mail servers and mail programs add around a notice."""

from itertools import groupby

from harken.integrations.mail.quote_headers import is_separator
from harken.integrations.mail.reply_phrases import is_boilerplate, normalize_text
from harken.integrations.mail.signatures import remove_app_signature

MIN_WRAPPED_LINE_LENGTH = 55


def find_boilerplate(lines: list[str], bounds: range) -> set[int]:
    """Return the indexes within `bounds` of the paragraphs of `lines` that have a known banner or footer phrase."""
    indexes: set[int] = set()
    for paragraph in _split_paragraphs(lines, bounds):
        if is_boilerplate("\n".join(lines[index] for index in paragraph)):
            indexes.update(_skip_unrelated_lines(lines, paragraph))
    return indexes


def _skip_unrelated_lines(lines: list[str], paragraph: list[int]) -> list[int]:
    """Return `paragraph` without its leading lines that are neither a title nor a wrapped part of the footer."""
    for offset, index in enumerate(paragraph):
        line = lines[index].strip()
        is_title = line.endswith(":") or is_separator(line)
        if is_title or len(line) >= MIN_WRAPPED_LINE_LENGTH or is_boilerplate(line):
            return paragraph[offset:]
    return paragraph


def find_quoted_footers(lines: list[str], bounds: range) -> set[int]:
    """Like `find_boilerplate` for quoted `lines`, in which a separator or an app signature also indicates a footer."""
    indexes = find_boilerplate(lines, bounds)
    indexes.update(index for index in bounds if not remove_app_signature(lines[index]))
    is_below_separator = False
    for paragraph in _split_paragraphs(lines, bounds):
        separator_indexes = [index for index in paragraph if _is_footer_separator(lines[index])]
        if is_below_separator:
            indexes.update(paragraph)
        elif separator_indexes:
            indexes.update(range(separator_indexes[0], paragraph[-1] + 1))
        is_below_separator = paragraph[-1] in separator_indexes
    return indexes


def _split_paragraphs(lines: list[str], bounds: range) -> list[list[int]]:
    groups = groupby(bounds, key=lambda index: bool(lines[index].strip()))
    return [list(indexes) for has_text, indexes in groups if has_text]


def _is_footer_separator(line: str) -> bool:
    return line.strip() == "--" or (is_separator(line) and not normalize_text(line))
