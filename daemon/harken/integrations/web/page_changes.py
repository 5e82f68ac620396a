"""Compare a page with the stored state of its watch. This runs in a child.

All of a page's text counts, since a price or a "sold out" is often outside the main content. A new order of the
same items is no change, but a value that now belongs to another item is.
"""

import json
import re
from functools import partial

from selectolax.lexbor import LexborHTMLParser

from harken.common.errors import HarkenError
from harken.common.html_text import convert_tree
from harken.common.text import contains_pattern
from harken.integrations.web.html_extraction import decode_page
from harken.integrations.web.line_changes import NOTATION, has_same_words, list_changes, parse_lines
from harken.integrations.web.page_structure import (
    Headings,
    build_outline,
    compute_grouping_digest,
    count_literal_markers,
    find_headings,
    has_regrouped_texts,
)
from harken.integrations.web.watch_state import Item, State
from harken.net.http_client import Page

MAX_TEXT_LENGTH = 1_000_000
MAX_REPORT_LENGTH = 20_000

_Patterns = tuple[str, ...]


def find_page_changes(page: Page, state: State, ignore: _Patterns) -> tuple[State, list[Item]]:
    """Return the next state, and one item if `page` differs from `state` in lines that `ignore` does not match."""
    source = decode_page(page.content, page.headers.get("content-type", ""))
    tree = LexborHTMLParser(source.decoded.text) if source.is_html else None
    text = source.decoded.text if tree is None else convert_tree(tree, include_links=False)
    if len(text) > MAX_TEXT_LENGTH:
        raise HarkenError(f"It has more than {MAX_TEXT_LENGTH:,} characters of text.")
    lines = _split_lines(text)
    if not (lines or state):
        raise HarkenError("It has no text. A page that is drawn by JavaScript cannot be watched.")
    next_state: State = {"lines": lines}
    if tree is not None and tree.root is not None:
        outline = build_outline(tree.root, partial(_is_ignored, ignore=ignore))
        next_state |= {"outline": json.dumps(outline, ensure_ascii=False), "marker_count": count_literal_markers(tree)}
    if not state:
        return next_state, []
    if tree is None:
        old_lines = parse_lines(_remove_ignored(state["lines"], ignore), has_markers=False)
        new_lines = parse_lines(_remove_ignored(lines, ignore), has_markers=False)
        changes = list_changes(old_lines, new_lines, Headings(), is_regrouped=False)
    elif "outline" in state or "grouping" in state:
        changes = _compare_html(state, next_state, tree, ignore)
    else:
        changes = _compare_with_old_format(state["lines"], lines, tree, ignore)
    report = "\n".join(changes)
    if len(report) > MAX_REPORT_LENGTH:
        report = f"{report[:MAX_REPORT_LENGTH]}\n[Partial: more has changed.]"
    return next_state, [Item("", "", report)] if report else []


def _split_lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _is_ignored(line: str, ignore: _Patterns) -> bool:
    return any(
        contains_pattern(pattern, line) or contains_pattern(pattern, NOTATION.sub("", line)) for pattern in ignore
    )


def _remove_ignored(lines: list[str], ignore: _Patterns) -> list[str]:
    return [line for line in lines if not _is_ignored(line, ignore)]


def _compare_html(state: State, next_state: State, tree: LexborHTMLParser, ignore: _Patterns) -> list[str]:
    outline = json.loads(next_state["outline"])
    if "outline" in state:
        old_texts = state["lines"]
        is_regrouped = has_regrouped_texts(json.loads(state["outline"]), outline)
    else:
        old_texts = _upgrade_lines(state["lines"], next_state["lines"], tree)
        has_same_lines = sorted(_remove_ignored(old_texts, ignore)) == sorted(
            _remove_ignored(next_state["lines"], ignore)
        )
        is_regrouped = has_same_lines and state["grouping"] != compute_grouping_digest(outline)
    has_markers = state.get("marker_count") in (None, next_state["marker_count"])
    old_lines = parse_lines(_remove_ignored(old_texts, ignore), has_markers=has_markers)
    new_lines = parse_lines(_remove_ignored(next_state["lines"], ignore), has_markers=has_markers)
    if has_same_words(old_lines, new_lines):
        return []
    return list_changes(old_lines, new_lines, find_headings(tree), is_regrouped=is_regrouped)


def _upgrade_lines(old_lines: list[str], new_lines: list[str], tree: LexborHTMLParser) -> list[str]:
    """A state with "grouping" has no spaces around boxes and no MathML notation. Add them to its unchanged lines."""
    plain_tree = tree.clone()
    plain_tree.unwrap_tags(["math"])
    plain_lines = _split_lines(convert_tree(plain_tree, include_links=False))
    if len(plain_lines) != len(new_lines):
        plain_lines = new_lines
    upgrades = {plain.replace(" ", ""): line for plain, line in zip(plain_lines, new_lines, strict=True)}
    current_lines = set(new_lines)
    return [line if line in current_lines else upgrades.get(line.replace(" ", ""), line) for line in old_lines]


def _compare_with_old_format(
    old_lines: list[str], new_lines: list[str], tree: LexborHTMLParser, ignore: _Patterns
) -> list[str]:
    """Version 0.1.0 stored lines with hidden text, no alt text and joined cells. Compare only letters and digits."""
    title_element = tree.css_first("title")
    if title_element is not None and old_lines[:1] == [title_element.text().strip()]:
        is_title_displayed = new_lines[:1] == old_lines[:1]
        old_lines = old_lines if is_title_displayed else old_lines[1:]  # Without <head>, the title was stored too.
    tree.strip_tags(["head", "script", "style"])
    old_keys = {line: _compute_line_key(line) for line in old_lines if not line.startswith("*[")}  # <abbr> titles
    old_text = "".join(old_keys.get(line, "") for line in old_lines)
    new_text = re.sub(r"[\W_]+", "", tree.text())
    if old_text == new_text:
        return []
    new_keys = {line: _compute_line_key(line) for line in _remove_ignored(new_lines, ignore)}
    changes = [f"+ {line}" for line, key in new_keys.items() if key and new_text.count(key) > old_text.count(key)]
    for line in _remove_ignored(list(old_keys), ignore):
        key = old_keys[line]
        if key and old_text.count(key) > new_text.count(key):
            changes.append(f"- {line}")
    return changes


def _compute_line_key(line: str) -> str:
    return re.sub(r"^[> ]*\d+\. |[\W_]", "", line)
