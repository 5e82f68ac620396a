"""Read what attributes and CSS say about an element: whether it is displayed, struck out or in a separate box."""

import re
from collections.abc import Mapping
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

MAX_BOX_RULES = 100  # Each of these style sheet rules costs one traversal of the tree.

_UNRENDERED_TAGS = frozenset(
    {"head", "title", "script", "style", "template", "iframe", "noembed", "noframes", "datalist", "rp", "desc"}
)
_BOX_DISPLAY_SUFFIXES = ("block", "flex", "flexbox", "grid", "box", "table", "table-cell", "flow-root")
_GAP_PROPERTIES = ("margin-left", "margin-right", "padding-left", "padding-right")

Attributes = Mapping[str, str]


def is_visible(element: LexborNode) -> bool:
    """Return whether `element` is displayed, provided that its ancestors are."""
    attributes = get_attributes(element)
    return not is_hidden(element.tag or "", attributes, parse_style(attributes.get("style", "")))


def get_attributes(element: LexborNode) -> Attributes:
    """Return the attributes of `element`, with an empty string for each that has no value."""
    return {name: value or "" for name, value in element.attributes.items()}


def parse_style(style: str) -> dict[str, str]:
    """Return the declarations of the inline CSS `style` by property, in lowercase and without `!important`."""
    declarations = (declaration.partition(":") for declaration in style.lower().split(";") if declaration)
    return {name.strip(): value.partition("!")[0].strip() for name, _, value in declarations}


def is_hidden(tag: str, attributes: Attributes, style: Attributes) -> bool:
    """Return whether an element is hidden by its own `tag`, `attributes` or inline `style`."""
    if tag in _UNRENDERED_TAGS:
        return True
    # A script or a click reveals these: the whole page, a tab, or a chunk that React streams in a <div id="S:1">.
    if tag in ("html", "body") or attributes.get("role") == "tabpanel" or attributes.get("id", "").startswith("S:"):
        return False
    if attributes.get("hidden", "until-found") != "until-found":
        return True
    is_clipped = style.get("overflow") == "hidden" and style.get("max-height") in ("0", "0px")
    return is_clipped or style.get("display") == "none" or style.get("visibility") == "hidden"


def has_line_through(style: Attributes) -> bool:
    """Return whether the inline `style` strikes text out."""
    return any("line-through" in style.get(name, "") for name in ("text-decoration", "text-decoration-line"))


def is_struck(node: LexborNode | None) -> bool:
    """Return whether `node` is not None and its own inline style strikes its text out."""
    return node is not None and has_line_through(parse_style(node.attributes.get("style") or ""))


def is_separate_box(style: Attributes) -> bool:
    """Return whether `style` sets the text of an inline element apart from the adjacent text."""
    return (
        style.get("display", "").endswith(_BOX_DISPLAY_SUFFIXES)
        or style.get("float", "none") != "none"
        or style.get("position") in ("absolute", "fixed")
        or any(name in style for name in ("flex", "flex-grow", "flex-basis"))
        or any(re.match(r"[0.]*[1-9]|auto", style.get(name, "")) for name in _GAP_PROPERTIES)
    )


def find_separate_boxes(tree: LexborHTMLParser) -> set[int]:
    """Return the `mem_id` of each element that a <style> of `tree` puts in a separate box. The cascade is ignored."""
    style_sheet = "".join(element.text() for element in tree.css("style"))
    style_sheet = re.sub(r"(?s)/\*.*?(?:\*/|\Z)", "", style_sheet)
    queries = []
    for rule in style_sheet.split("}"):
        prelude, _, declarations = rule.rpartition("{")
        selectors = prelude.rpartition("{")[2].rpartition(";")[2].strip()
        style = parse_style(declarations)
        if selectors and is_separate_box(style):
            has_items = style.get("display", "").endswith(("flex", "grid"))
            queries.append(f"{selectors}, :is({selectors}) > *" if has_items else selectors)
    element_ids: set[int] = set()
    for query in queries[:MAX_BOX_RULES]:
        with suppress(SelectolaxError):  # A browser skips a rule with an invalid selector too.
            element_ids.update(element.mem_id for element in tree.css(query))
    return element_ids


def is_drop_cap(element: LexborNode) -> bool:
    """Return whether `element` holds only the first letter of the word that follows it."""
    sibling = element.next
    if sibling is None or not sibling.is_text_node or not (sibling.text_content or "")[:1].islower():
        return False
    text = element.text()
    return len(text) == 1 and text.isupper()
