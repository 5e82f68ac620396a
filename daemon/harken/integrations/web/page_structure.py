"""Read which texts of a page belong together, and which ones head the texts below them."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

from harken.common.html_text import is_visible

MAX_OUTLINE_DEPTH = 100
MAX_HEADING_NODES = 20

_GROUP_START_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6", "dt", "footer", "nav", "aside", "hr"})
_SECTION_ROW_SELECTOR = "tr > th:only-child"
_SUBHEADING_SELECTOR = "b, strong, u, dt, summary, legend, caption, td[colspan], [role=heading], [style*=font-weight]"

# A text, or the groups and texts that share an element or a heading.
type Outline = str | list[Outline]


@dataclass(frozen=True)
class Headings:
    """The texts of the elements that can act as headings without being <h1> to <h6>."""

    section_rows: frozenset[str] = frozenset()
    emphasized: frozenset[str] = frozenset()  # may also be values, such as a bold price


def find_headings(tree: LexborHTMLParser) -> Headings:
    """Return the texts of the short elements in `tree` that can act as headings."""
    return Headings(_select_short_texts(tree, _SECTION_ROW_SELECTOR), _select_short_texts(tree, _SUBHEADING_SELECTOR))


def _select_short_texts(tree: LexborHTMLParser, selector: str) -> frozenset[str]:
    """Skip large elements: unclosed tags nest, and reading the text of each would take quadratic time."""
    texts = set()
    for element in tree.css(selector):
        excess_nodes = islice(element.traverse(include_text=True), MAX_HEADING_NODES, None)
        if next(excess_nodes, None) is None:
            texts.add(_get_text(element))
    return frozenset(texts)


def count_literal_markers(tree: LexborHTMLParser) -> int:
    """Return the number of texts such as "- 5" or "> 5", whose sign looks like the converter's notation."""
    return len(re.findall(r"\0\s*[#>-]\s+\d", "\0" + tree.text(separator="\0")))


def build_outline(node: LexborNode, is_ignored: Callable[[str], bool], depth: int = 0) -> Outline:
    """Return the visible texts of `node`, without the elements whose text `is_ignored` accepts."""
    if node.is_text_node or depth > MAX_OUTLINE_DEPTH:
        return _get_text(node)
    if not (node.is_element_node and is_visible(node)):
        return ""
    if node.text(deep=False).strip() and is_ignored(_get_text(node)):
        return ""
    groups: list[list[Outline]] = [[]]
    for child in node.iter(include_text=True):
        is_section_row = child.tag == "tr" and [cell.tag for cell in child.iter() if cell.is_element_node] == ["th"]
        if child.tag in _GROUP_START_TAGS or is_section_row:
            groups.append([])
        groups[-1].append(build_outline(child, is_ignored, depth + 1))
    return _unwrap_group([_unwrap_group(group) for group in groups])


def has_regrouped_texts(old: Outline, new: Outline) -> bool:
    """Return whether the texts that occur equally often in `old` and `new` are grouped differently."""
    old_counts = Counter(_iterate_texts(old))
    common_texts = {text for text, count in Counter(_iterate_texts(new)).items() if old_counts[text] == count}
    return compute_grouping_digest(old, common_texts) != compute_grouping_digest(new, common_texts)


def compute_grouping_digest(outline: Outline, included_texts: set[str] | None = None) -> str:
    """Return a digest of the groups of `outline`. The order of siblings does not affect it."""
    if isinstance(outline, str):
        return outline if included_texts is None or outline in included_texts else ""
    members = sorted(filter(None, (compute_grouping_digest(member, included_texts) for member in outline)))
    if len(members) <= 1:
        return "".join(members)
    return hashlib.sha256(repr(members).encode()).hexdigest()[:16]


def _get_text(node: LexborNode) -> str:
    return " ".join(node.text().split())


def _unwrap_group(group: list[Outline]) -> Outline:
    """Return the non-empty members of `group`, or the member itself if there is only one."""
    members = [member for member in group if member]
    return members[0] if len(members) == 1 else members


def _iterate_texts(outline: Outline) -> Iterator[str]:
    if isinstance(outline, str):
        yield outline
    else:
        for member in outline:
            yield from _iterate_texts(member)
