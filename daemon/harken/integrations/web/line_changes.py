"""List the differences between two versions of a page's lines. Each kind is found regardless of the others."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from harken.integrations.web.page_structure import Headings

MAX_VALUE_LENGTH = 40  # characters of a line that can be the value of the line above it

NOTATION = re.compile(r"^(?:[#>|-]+ )+|(?: \|)+$")
_BLOCK_MARKERS = re.compile(r"^(?:(?:#{1,6}|[>-]) )+")


@dataclass(frozen=True)
class Line:
    """A line of a page's text. Lines with the same `key` are equal."""

    key: str  # `text` without the markers of headings, bullets and quotations
    text: str = field(compare=False)

    @property
    def is_heading(self) -> bool:
        """Whether the line is a Markdown heading."""
        return bool(re.match(r"#+ ", self.text))


@dataclass(frozen=True)
class _Change:
    sign: str
    line: Line
    label: Line | None = None

    def format_text(self) -> str:
        suffix = f" (under “{NOTATION.sub('', self.label.text)[:80]}”)" if self.label else ""
        return f"{self.sign} {self.line.text}{suffix}"


def parse_lines(texts: list[str], *, has_markers: bool) -> list[Line]:
    """Return a Line for each of `texts`. Without `has_markers`, a leading "-", "#" or ">" is content."""
    return [Line(_BLOCK_MARKERS.sub("", text) if has_markers else text, text) for text in texts]


def has_same_words(old: list[Line], new: list[Line]) -> bool:
    """Return whether only the division into lines differs, or a table replaced other markup, or the reverse."""
    if all(any(line.key.startswith("| ") for line in lines) for lines in (set(old) - set(new), set(new) - set(old))):
        return False  # A value may have moved to another column.
    return _list_words(old) == _list_words(new)


def _list_words(lines: list[Line]) -> list[str]:
    return [word for line in lines for word in line.key.split() if word != "|"]


def list_changes(old: list[Line], new: list[Line], headings: Headings, *, is_regrouped: bool) -> list[str]:
    """Return the added lines with "+", then the removed lines with "-".

    `is_regrouped` says that the markup puts some text of both versions into another group.
    """
    old_aligned, new_aligned = _align_lines(old, new)
    moved_indexes = [index for index, line in enumerate(new_aligned) if line != old_aligned[index]]
    if _is_value_exchange(new_aligned, moved_indexes):
        moves = _compare_positions(old_aligned, new_aligned, moved_indexes)
    else:
        moves = _find_section_moves(old, new, headings, is_regrouped=is_regrouped)
        if is_regrouped and not moves:
            moves = _compare_positions(old_aligned, new_aligned, moved_indexes)
    changes = moves + _find_count_changes(old, new, moves)
    return list(dict.fromkeys(change.format_text() for sign in "+-" for change in changes if change.sign == sign))


def _align_lines(old: list[Line], new: list[Line]) -> tuple[list[Line], list[Line]]:
    """Return `old` and `new` at equal length, without inserted and deleted lines, so that positions are comparable."""
    if len(old) == len(new):
        old_lines = set(old)
        new_lines = set(new)
        # A line that was overwritten in its position, such as a counter, shifts no other line.
        pairs = [pair for pair in zip(old, new, strict=True) if pair[0] in new_lines or pair[1] in old_lines]
        new_retained = [line for _, line in pairs]
        if _is_value_exchange(new_retained, [index for index, pair in enumerate(pairs) if pair[0] != pair[1]]):
            return [line for line, _ in pairs], new_retained
    return _remove_surplus(old, new), _remove_surplus(new, old)


def _remove_surplus(lines: list[Line], other_lines: list[Line]) -> list[Line]:
    """Return `lines` with no line more often than `other_lines` has it."""
    other_counts = Counter(other_lines)
    surplus = Counter(lines) - other_counts
    other_neighbors = set(pairwise(other_lines))
    removed_indexes = set()
    # The first to go are the values of a removed line, then those that are new below their predecessor.
    for priority in range(3):
        for index, line in enumerate(lines):
            is_selected = (
                not other_counts[line]
                or index - 1 in removed_indexes
                or (priority == 1 and (lines[index - 1], line) not in other_neighbors)
                or priority == 2
            )
            if is_selected and surplus[line] and index not in removed_indexes:
                surplus[line] -= 1
                removed_indexes.add(index)
    return [line for index, line in enumerate(lines) if index not in removed_indexes]


def _is_value_exchange(lines: list[Line], moved_indexes: list[int]) -> bool:
    """Whether only short lines moved, each below a label of its own that stayed. Flat markup shows no more."""
    if not moved_indexes or moved_indexes[0] == 0 or any(end - start == 1 for start, end in pairwise(moved_indexes)):
        return False
    counts = Counter(lines)
    labels = [lines[index - 1] for index in moved_indexes]
    values = [lines[index].text for index in moved_indexes]
    are_labels_alike = len({label.is_heading for label in labels}) == 1
    are_values = all(len(value) <= MAX_VALUE_LENGTH and not NOTATION.match(value) for value in values)
    return are_labels_alike and are_values and all(counts[label] == 1 for label in labels)


def _compare_positions(old: list[Line], new: list[Line], moved_indexes: list[int]) -> list[_Change]:
    return [
        _Change(sign, lines[index], lines[index - 1] if index else None)
        for sign, lines in (("+", new), ("-", old))
        for index in moved_indexes
    ]


def _find_section_moves(old: list[Line], new: list[Line], headings: Headings, *, is_regrouped: bool) -> list[_Change]:
    """Return the changes of the lines that both versions have, but not equally often under each heading."""
    old_counts = Counter(old)
    new_counts = Counter(new)
    common_lines = old_counts.keys() & new_counts.keys()
    heading_lines = {line for line in (*old, *new) if line.is_heading or _get_cell_text(line) in headings.section_rows}
    subheadings = _select_subheadings(old, new, headings.emphasized, heading_lines)
    old_sections = _assign_headings(old, heading_lines | subheadings, common_lines)
    new_sections = _assign_headings(new, heading_lines | subheadings, common_lines)
    changes = [
        _Change(sign, line, heading)
        for sign, sections in (("+", new_sections - old_sections), ("-", old_sections - new_sections))
        for heading, line in sections.elements()
    ]
    if is_regrouped:
        return changes
    # Without a regrouping, a line such as a footer also gets another heading if sections are reordered or inserted.
    has_same_order = _has_same_order(old, new, heading_lines & common_lines)
    has_evidence = has_same_order and (bool(subheadings) or old_counts != new_counts)
    has_same_headings = heading_lines <= common_lines
    unlabeled_lines = set() if has_same_headings else {change.line for change in changes if change.label is None}
    return [
        change
        for change in changes
        if (has_evidence and change.line not in unlabeled_lines) or old_counts[change.line] != new_counts[change.line]
    ]


def _select_subheadings(old: list[Line], new: list[Line], texts: frozenset[str], excluded: set[Line]) -> set[Line]:
    """Return the lines with one of `texts` if they act as headings: they are several, unique and in the same order.

    Bold values are repeated, or change their order together with their items.
    """
    old_counts = Counter(old)
    candidates = {
        line
        for line, count in Counter(new).items()
        if count == old_counts[line] == 1 and _get_cell_text(line) in texts and line not in excluded
    }
    return candidates if len(candidates) > 1 and _has_same_order(old, new, candidates) else set()


def _has_same_order(old: list[Line], new: list[Line], lines: set[Line]) -> bool:
    return [line for line in old if line in lines] == [line for line in new if line in lines]


def _get_cell_text(line: Line) -> str:
    return line.key.strip("| ")


def _assign_headings(
    lines: list[Line], heading_lines: set[Line], common_lines: set[Line]
) -> Counter[tuple[Line | None, Line]]:
    """Count each of `common_lines` with its heading, or with None if only one version has that heading."""
    counts: Counter[tuple[Line | None, Line]] = Counter()
    heading = None
    for line in lines:
        if line in heading_lines:
            heading = line if line in common_lines else None
        elif line in common_lines:
            counts[heading, line] += 1
    return counts


def _find_count_changes(old: list[Line], new: list[Line], moves: list[_Change]) -> list[_Change]:
    """Return the added and removed lines that `moves` does not account for."""
    old_counts = Counter(old)
    new_counts = Counter(new)
    for move in moves:
        counts = new_counts if move.sign == "+" else old_counts
        counts[move.line] -= 1
    added = [_Change("+", line) for line in new_counts - old_counts]
    return added + [_Change("-", line) for line in old_counts - new_counts]
