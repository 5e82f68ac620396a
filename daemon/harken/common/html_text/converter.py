"""Walk an HTML tree, and write each element in Markdown notation."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from harken.common.html_text.buffer import TextBuffer
from harken.common.html_text.mathml import convert_mathml
from harken.common.html_text.styles import (
    Attributes,
    find_separate_boxes,
    get_attributes,
    has_line_through,
    is_drop_cap,
    is_hidden,
    is_separate_box,
    is_struck,
    is_visible,
    parse_style,
)
from harken.common.html_text.tables import Cell, Table

MAX_FORMATTED_DEPTH = 40  # Lists, quotations and tables that are nested deeper are written as plain lines.

_PARAGRAPH_TAGS = frozenset({"p", "pre", "blockquote", "table", "figure", "dl", "h1", "h2", "h3", "h4", "h5", "h6"})
_LIST_TAGS = frozenset({"ul", "ol", "menu"})
_LINE_TAGS = frozenset(
    {"address", "article", "aside", "caption", "center", "dd", "details", "dialog", "div", "dt", "fieldset"}
    | {"figcaption", "footer", "form", "header", "legend", "li", "main", "nav", "section", "summary", "td", "th", "tr"}
)
_SPACED_TAGS = frozenset({"button", "label", "select", "option", "textarea", "input", "img", "svg", "text"})
_BLOCK_DISPLAYS = frozenset({"block", "flex", "grid", "list-item", "table", "table-row"})
_SCRIPT_CHARACTERS = "0123456789+-−"
_SUPERSCRIPTS = str.maketrans(_SCRIPT_CHARACTERS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_SUBSCRIPTS = str.maketrans(_SCRIPT_CHARACTERS, "₀₁₂₃₄₅₆₇₈₉₊₋₋")
_ROMAN_DIGITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
# Padding that has no glyph. A single joiner between two characters belongs to a script or an emoji, and stays.
_INVISIBLE = re.compile(r"[\xad\u034f\u200b\u2060\ufeff]|(?<!\S)[\u200c\u200d]+|[\u200c\u200d](?!\S)")


def convert_html(html: str, base_url: str | None = None, *, include_links: bool = True) -> str:
    """Return the visible text of `html`, a document or a fragment. Relative links are resolved against `base_url`."""
    return convert_tree(LexborHTMLParser(html), base_url, include_links=include_links)


def convert_tree(tree: LexborHTMLParser, base_url: str | None = None, *, include_links: bool = True) -> str:
    """Like `convert_html`, for a document that is already parsed."""
    _, text = split_tree(tree, (), base_url, include_links=include_links)
    return text


def split_tree(
    tree: LexborHTMLParser, elements: Iterable[LexborNode], base_url: str | None = None, *, include_links: bool = True
) -> tuple[str, str]:
    """Return the visible text of `elements`, and that of the rest of `tree`."""
    base_element = tree.css_first("base[href]")
    if base_element is not None:
        base_url = resolve_url(base_url or "", base_element.attributes["href"] or "")
    buffer = TextBuffer()
    selected_ids = {element.mem_id for element in elements}
    converter = _Converter(base_url or "", include_links, find_separate_boxes(tree), selected_ids, TextBuffer())
    # An explicit stack, because unclosed tags nest deeper than Python's recursion limit.
    stack = [converter.visit_element(tree.root, _Context(buffer))] if tree.root is not None else []
    while stack:
        child = next(stack[-1], None)
        if child is None:
            stack.pop()
        else:
            stack.append(converter.visit_element(*child))
    return converter.selected_buffer.get_text(), buffer.get_text()


def resolve_url(base_url: str, reference: str) -> str:
    """Return `reference` resolved against `base_url`, or "" if either is malformed."""
    try:
        return urljoin(base_url, reference.strip()).replace(" ", "%20")
    except ValueError:
        return ""


@dataclass
class _List:
    numbering: str | None = None  # the `type` of an ordered list
    number: int = 1
    step: int = 1

    def take_marker(self, attributes: Attributes) -> str:
        if self.numbering is None:
            return "- "
        number = _parse_integer(attributes.get("value", ""), self.number)
        self.number = number + self.step
        label = str(number)
        if self.numbering in ("a", "A") and 1 <= number <= 26:
            label = chr(ord("a") + number - 1)
        elif self.numbering in ("i", "I") and 1 <= number <= 39:
            label = "x" * (number // 10) + _ROMAN_DIGITS[number % 10]
        return f"{label.upper() if self.numbering.isupper() else label}. "


@dataclass(frozen=True)
class _Context:
    """What an element inherits from its ancestors."""

    buffer: TextBuffer
    depth: int = 0  # the number of ancestors that rewrite their content
    is_preformatted: bool = False
    is_flex_item: bool = False
    is_in_list: bool = False
    parent_list: _List = field(default_factory=_List)
    table: Table = field(default_factory=Table)


_Visit = Iterator[tuple[LexborNode, _Context]]


@dataclass(frozen=True)
class _Converter:
    """Each `visit` method writes one element, and yields the child elements that the caller must visit meanwhile."""

    base_url: str
    include_links: bool
    box_ids: set[int]  # the elements that a style sheet puts in a separate box
    selected_ids: set[int]  # the elements whose text goes to `selected_buffer`
    selected_buffer: TextBuffer

    def visit_element(self, node: LexborNode, context: _Context) -> _Visit:
        tag = node.tag or ""
        attributes = get_attributes(node)
        style = parse_style(attributes.get("style", ""))
        if is_hidden(tag, attributes, style):
            return
        if node.mem_id in self.selected_ids:
            context = replace(context, buffer=self.selected_buffer)
            context.buffer.require_newlines(2)
        is_box = (node.mem_id in self.box_ids or is_separate_box(style)) and not is_drop_cap(node)
        _add_separator(tag, style, context, is_box=is_box)
        child_context = _inherit_context(tag, style, context)
        start_index = len(context.buffer.chunks)
        is_formatted = context.depth < MAX_FORMATTED_DEPTH
        transform = self._select_transform(tag, attributes, style) if is_formatted else None
        if transform:
            child_context = replace(child_context, depth=context.depth + 1)
        if tag == "br":
            context.buffer.add_line_break()
        elif tag in ("hr", "img", "input", "select"):
            context.buffer.write_collapsed(_describe_replaced_element(node, attributes))
        elif tag == "math":
            context.buffer.write_collapsed(convert_mathml(node))
        elif is_formatted and tag in ("table", "tr", "td", "th"):
            yield from self._visit_table_element(node, attributes, child_context)
        elif is_formatted and (tag in ("li", "blockquote") or tag in _LIST_TAGS):
            yield from self._visit_indented_element(node, attributes, child_context)
        else:
            yield from self._visit_children(node, child_context)
        if transform and tag == "a" and self.include_links and len(context.buffer.chunks) == start_index:
            context.buffer.write_collapsed(self._describe_textless_link(node, attributes))
        if transform:
            context.buffer.rewrite_from(start_index, transform)
        _add_separator(tag, style, context, is_box=is_box)

    def _describe_textless_link(self, node: LexborNode, attributes: Attributes) -> str:
        """Return the label of a link that has no text, or "" if it has no target or displays nothing."""
        reference = attributes.get("href", "#")
        if reference.startswith("#") or not _is_followable(resolve_url(self.base_url, reference)):
            return ""
        label = attributes.get("aria-label", "").strip() or attributes.get("title", "").strip()
        has_image = any(map(is_visible, node.css("img, svg")))
        return label or ("[image]" if has_image else "")

    def _visit_children(self, node: LexborNode, context: _Context) -> _Visit:
        for child in node.iter(include_text=True):
            if child.is_element_node:
                yield child, context
            elif child.is_text_node:
                text = _INVISIBLE.sub("", child.text_content or "")
                write = context.buffer.write_preformatted if context.is_preformatted else context.buffer.write_collapsed
                write(text)

    def _visit_indented_element(self, node: LexborNode, attributes: Attributes, context: _Context) -> _Visit:
        child_context = replace(context, buffer=TextBuffer(), depth=context.depth + 1)
        first_prefix = prefix = ""
        if node.tag == "blockquote":
            first_prefix = prefix = "> "
        elif node.tag == "li":
            first_prefix = context.parent_list.take_marker(attributes)
            prefix = " " * len(first_prefix)
        else:
            child_context = replace(child_context, is_in_list=True, parent_list=_start_list(node, attributes))
            if node.parent is not None and node.parent.tag in _LIST_TAGS:  # Mail editors nest lists with no <li>.
                first_prefix = prefix = "  "
        yield from self._visit_children(node, child_context)
        if text := child_context.buffer.get_text():
            first_line, *other_lines = text.split("\n")
            lines = [first_prefix + first_line, *(prefix + line for line in other_lines)]
            context.buffer.write("\n".join(line.rstrip() for line in lines))

    def _visit_table_element(self, node: LexborNode, attributes: Attributes, context: _Context) -> _Visit:
        if node.tag == "table":
            table = Table()
            yield from self._visit_children(node, replace(context, table=table, depth=context.depth + 1))
            context.buffer.write(table.format_text())
            context.table.contains_grid |= table.contains_grid
        elif node.tag == "tr":
            context.table.start_row()
            yield from self._visit_children(node, context)
        else:
            buffer = TextBuffer()
            nested_tables = Table()  # Tables in this cell report to it whether they have columns.
            yield from self._visit_children(node, replace(context, buffer=buffer, table=nested_tables))
            column_span = _parse_integer(attributes.get("colspan", ""), 1)
            row_span = _parse_integer(attributes.get("rowspan", ""), 1)
            text = buffer.get_text()
            if text and is_struck(node.parent):
                text = _format_strikethrough(text)
            if text and is_struck(node):
                text = _format_strikethrough(text)
            context.table.add_cell(Cell(text, column_span, row_span, node.tag == "th", nested_tables.contains_grid))

    def _select_transform(self, tag: str, attributes: Attributes, style: Attributes) -> Callable[[str], str] | None:
        """Return the function that adds the notation of an element to its text, or None if it has no notation."""
        if tag == "a" and self.include_links and not attributes.get("href", "#").startswith("#"):
            url = resolve_url(self.base_url, attributes["href"])
            return lambda text: _format_link(text, url)
        if tag in ("s", "strike", "del") or has_line_through(style):
            return _format_strikethrough
        if tag == "sup" or (tag == "span" and style.get("vertical-align") == "super"):
            return lambda text: _format_script(text, _SUPERSCRIPTS, "^")
        if tag == "sub" or (tag == "span" and style.get("vertical-align") == "sub"):
            return lambda text: _format_script(text, _SUBSCRIPTS, "_")
        if tag in ("h1", "h2", "h3", "h4", "h5", "h6"):
            return lambda text: f"{'#' * int(tag[1])} {text}"
        if tag == "q":
            return lambda text: f"“{text}”"
        if tag == "rt":
            return lambda text: f"({text})"
        return None


def _parse_integer(text: str, default: int) -> int:
    match = re.match(r"\s*(-?[0-9]{1,9})", text)
    return int(match[1]) if match else default


def _add_separator(tag: str, style: Attributes, context: _Context, *, is_box: bool) -> None:
    """Request the separator that an element has at its start and at its end."""
    display = style.get("display", "")
    if tag in _LIST_TAGS:
        context.buffer.require_newlines(1 if context.is_in_list else 2)
    elif tag in _PARAGRAPH_TAGS or tag == "hr":
        context.buffer.require_newlines(2)
    elif tag in _LINE_TAGS or display in _BLOCK_DISPLAYS:
        context.buffer.require_newlines(1)
    elif tag in _SPACED_TAGS or context.is_flex_item or is_box:
        context.buffer.add_space()


def _inherit_context(tag: str, style: Attributes, context: _Context) -> _Context:
    is_preformatted = context.is_preformatted or tag in ("pre", "textarea", "xmp", "plaintext", "listing")
    if "white-space" in style:
        is_preformatted = style["white-space"].startswith(("pre", "break-spaces"))
    display = style.get("display", "")
    is_flex_item = context.is_flex_item if display == "contents" else display.endswith(("flex", "grid", "box"))
    if is_preformatted == context.is_preformatted and is_flex_item == context.is_flex_item:
        return context
    return replace(context, is_preformatted=is_preformatted, is_flex_item=is_flex_item)


def _start_list(node: LexborNode, attributes: Attributes) -> _List:
    if node.tag != "ol":
        return _List()
    is_reversed = "reversed" in attributes
    default_start = sum(child.tag == "li" for child in node.iter()) if is_reversed else 1
    start = _parse_integer(attributes.get("start", ""), default_start)
    return _List(attributes.get("type", "1"), start, -1 if is_reversed else 1)


def _describe_replaced_element(node: LexborNode, attributes: Attributes) -> str:
    """Return the text that stands for a rule, an image or a form control."""
    if node.tag == "hr":
        return "---"
    if node.tag == "select":
        labels = [(option.text().strip(), "selected" in option.attributes) for option in node.css("option")]
        return " / ".join(f"{label} (selected)" if is_selected else label for label, is_selected in labels if label)
    input_type = attributes.get("type", "").lower()
    if node.tag == "img" or input_type == "image":
        alt_text = attributes.get("alt", "").strip()
        is_emoji = not any(character.isalnum() for character in alt_text)
        return alt_text if is_emoji else f"[image: {alt_text}]"
    if input_type in ("checkbox", "radio"):
        return "[x]" if "checked" in attributes else "[ ]"
    return "" if input_type in ("hidden", "password") else attributes.get("value", "")


def _is_followable(url: str) -> bool:
    scheme = url.partition(":")[0].lower()
    return bool(url) and scheme not in ("javascript", "data", "cid", "x-apple-data-detectors")


def _format_link(text: str, url: str) -> str:
    if not _is_followable(url):
        return text
    address = url.partition(":")[2]
    if text.strip("/") in (url.strip("/"), address.strip("/")):
        return text
    return f"[{text}]({url})"


def _format_script(text: str, translation: Mapping[int, int], operator: str) -> str:
    return f"{operator}({text})" if text.strip(_SCRIPT_CHARACTERS) else text.translate(translation)


def _format_strikethrough(text: str) -> str:
    return f"~~{text.replace('~~', '')}~~"
