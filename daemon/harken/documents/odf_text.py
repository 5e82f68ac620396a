"""Read the paragraphs, lists, tables and frames that all OpenDocument formats share."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from harken.documents.document import (
    PAGE_NUMBER_MARKER,
    Document,
    format_authored_marker,
    format_marker,
    format_table_row,
)
from harken.documents.numbering import ListCounter
from harken.documents.odf_styles import Styles
from harken.documents.package import Element, get_attribute, get_local_name, is_true
from harken.documents.run_formats import format_position, mark_struck_out
from harken.documents.symbol_fonts import convert_symbols

_MAX_REPEAT_COUNT = 1024  # Of spaces, or of cells in a text table.
_CHARACTERS = {"tab": "\t", "line-break": "\n", "page-number": PAGE_NUMBER_MARKER}
_DRAWING_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_SKIPPED_ELEMENTS = ("tracked-changes", "change-info", "forms", "ruby-text", "number", "desc", "binary-data")


@dataclass(frozen=True)
class _ListContext:
    style_name: str
    level: int
    counter: ListCounter


class TextReader:
    """Convert OpenDocument text elements to lines, using `styles` and recording omissions in `document`."""

    def __init__(self, styles: Styles, document: Document) -> None:
        self._styles = styles
        self._document = document
        self._annotations: list[str] = []  # Lines that follow the current paragraph or table row.
        self._changes: dict[str, Element] = {}
        self._controls: dict[str, Element] = {}
        self._heading_counter = ListCounter()
        self._counters_by_style: defaultdict[str, ListCounter] = defaultdict(ListCounter)
        self._counters_by_list_id: dict[str, ListCounter] = {}

    def index_references(self, root: Element) -> None:
        """Record the tracked changes and form controls in `root`, to which its text refers by id."""
        self._changes = {get_attribute(region, "id"): region for region in root.iter("{*}changed-region")}
        self._controls = {get_attribute(control, "id"): control for control in root.iterfind(".//{*}form/*")}

    def read_container(self, parent: Element) -> str:
        """Return the text of a note, a frame or a spreadsheet cell, including its own annotations."""
        outer_annotations = self._annotations
        self._annotations = []
        text = "\n".join(filter(str.strip, self.read_blocks(parent)))
        self._annotations = outer_annotations
        return text

    def read_blocks(self, parent: Element, context: _ListContext | None = None) -> Iterator[str]:
        """Yield a line for each paragraph and table row below `parent`, followed by its annotations."""
        for element in parent:
            yield from self._read_block(element, context)
            yield from self._annotations
            self._annotations = []

    def _read_block(self, element: Element, context: _ListContext | None) -> Iterator[str]:
        name = get_local_name(element)
        match name:
            case "p":
                yield self._read_span(element)
            case "h":
                yield ("" if context else self._build_heading_label(element)) + self._read_span(element)
            case "list":
                yield from self._read_list(element, context)
            case "table-row":
                yield self._read_row(element)
            case "annotation":
                yield self._read_comment(element)
            case "notes":
                text = self.read_container(element)
                yield format_marker("Speaker notes", text) if text else ""
            case "section" if get_attribute(element, "display") == "none":
                yield format_marker("hidden", self.read_container(element))
            case "image" if _is_first_in_frame(element):
                frame = element.getparent()
                yield self._document.mark_picture("" if frame is None else frame.findtext("{*}desc"))
            case "frame" if get_attribute(element, "class") == "page-number":
                pass
            case "object" | "object-ole":
                self._document.add_omission("embedded objects, such as charts and formulas, were not read.")
            case _ if name not in _SKIPPED_ELEMENTS and not name.endswith("-source"):
                yield from self.read_blocks(element)

    def _build_heading_label(self, heading: Element) -> str:
        if is_true(get_attribute(heading, "is-list-header")):
            return ""
        level = min(int(get_attribute(heading, "outline-level", "1")), 10)
        return self._styles.build_label("", level, self._heading_counter, get_attribute(heading, "start-value"))

    def _read_list(self, element: Element, outer_context: _ListContext | None) -> Iterator[str]:
        context = self._build_list_context(element, outer_context)
        for item in element:
            label = ""
            if get_local_name(item) == "list-item" and len(item) and get_local_name(item[0]) != "list":
                start_value = get_attribute(item, "start-value")
                label = self._styles.build_label(context.style_name, context.level, context.counter, start_value)
                label = "  " * (context.level - 1) + label
            for line in self.read_blocks(item, context):
                yield label + line
                label = ""

    def _build_list_context(self, element: Element, outer_context: _ListContext | None) -> _ListContext:
        style_name = get_attribute(element, "style-name")
        if outer_context:
            return replace(
                outer_context, style_name=style_name or outer_context.style_name, level=outer_context.level + 1
            )
        if not style_name:
            paragraph_style_name = get_attribute(element.find(".//{*}p"), "style-name")
            style_name = self._styles.get_property(paragraph_style_name, "list-style-name") or "unstyled"
        counter = self._counters_by_list_id.get(get_attribute(element, "continue-list", "none"))
        if counter is None:
            is_continued = is_true(get_attribute(element, "continue-numbering"))
            counter = self._counters_by_style[style_name] if is_continued else ListCounter()
        self._counters_by_style[style_name] = counter
        self._counters_by_list_id[get_attribute(element, "id")] = counter
        return _ListContext(style_name, 1, counter)

    def _read_row(self, row: Element) -> str:
        cells: list[list[str]] = []
        spanned_count = 0  # The covered cells that belong to a cell on their left.
        for cell in row:
            for _ in range(min(int(get_attribute(cell, "number-columns-repeated", "1")), _MAX_REPEAT_COUNT)):
                if get_local_name(cell) == "table-cell":
                    cells.append([line for block in cell for line in self._read_block(block, None)])
                    spanned_count = int(get_attribute(cell, "number-columns-spanned", "1")) - 1
                else:
                    cells.append([] if spanned_count > 0 else ["[merged with above]"])
                    spanned_count -= 1
        return format_table_row(cells)

    def _read_span(self, element: Element) -> str:
        scopes = chain([element], element.iterancestors("{*}span", "{*}p", "{*}h", "{*}table-cell"))
        font = self._styles.find_symbol_font(get_attribute(scope, "style-name") for scope in scopes)
        texts = [convert_symbols(_replace_line_breaks(element.text), font)]
        insertion_starts: dict[str, int] = {}
        for child in element:
            change_id = get_attribute(child, "change-id")
            if get_local_name(child) == "change-start":
                insertion_starts[change_id] = len(texts)
            elif change_id:
                self._queue_change(change_id, "".join(texts[insertion_starts.get(change_id, 0) :]))
            else:
                texts.append(self._read_inline(child))
            texts.append(convert_symbols(_replace_line_breaks(child.tail), font))
        return self._apply_style("".join(texts), get_attribute(element, "style-name"))

    def _apply_style(self, text: str, style_name: str) -> str:
        if not style_name or not text.strip():
            return text
        if self._styles.get_property(style_name, "display") == "none":
            return format_marker("hidden", text)
        text = format_position(text, self._styles.get_position(style_name))
        return mark_struck_out(text) if self._styles.is_struck_out(style_name) else text

    def _read_inline(self, element: Element) -> str:
        name = get_local_name(element)
        match name:
            case "s":
                return " " * min(int(get_attribute(element, "c", "1")), _MAX_REPEAT_COUNT)
            case "note":
                label = f"{get_attribute(element, 'note-class', 'footnote')} {element.findtext('{*}note-citation')}"
                self._annotations.append(format_marker(label[0].upper() + label[1:], self.read_container(element)))
                return format_marker(label)
            case "annotation":
                self._annotations.append(self._read_comment(element))
                return ""
            case "control":
                return _read_control(self._controls.get(get_attribute(element, "control")))
            case _ if name in _CHARACTERS or name in _SKIPPED_ELEMENTS:
                return _CHARACTERS.get(name, "")
        if not str(element.tag).startswith(_DRAWING_NAMESPACE):
            return self._read_span(element)
        text = self.read_container(element)
        if element.find(".//{*}p") is None or element.find("{*}image") is not None:
            return text
        if text:
            self._annotations.append(format_marker("Text box", text))
        return ""

    def _read_comment(self, annotation: Element) -> str:
        return format_authored_marker("Comment", annotation.findtext("{*}creator"), self.read_container(annotation))

    def _queue_change(self, change_id: str, enclosed_text: str) -> None:
        for change in self._changes.pop(change_id, ()):
            kind = get_local_name(change)
            text = self.read_container(change) or enclosed_text
            if kind in ("insertion", "deletion"):
                author = change.findtext("{*}change-info/{*}creator")
                self._annotations.append(format_authored_marker(f"Tracked {kind}", author, text))


def _replace_line_breaks(text: str | None) -> str:
    """In OpenDocument a line break in the XML is a space."""
    return (text or "").replace("\n", " ")


def _is_first_in_frame(image: Element) -> bool:
    """Return whether `image` is the content of its frame. Later children are alternative renderings."""
    return image.getprevious() is None


def _read_control(control: Element | None) -> str:
    if control is None:
        return ""
    if get_local_name(control) in ("checkbox", "radio"):
        is_checked = get_attribute(control, "current-state") == "checked"
        is_selected = is_true(get_attribute(control, "current-selected"))
        return f"{'☒' if is_checked or is_selected else '☐'} {get_attribute(control, 'label')}".strip()
    options = [
        get_attribute(option, "label") for option in control if is_true(get_attribute(option, "current-selected"))
    ]
    return ", ".join(options) or get_attribute(control, "current-value") or get_attribute(control, "label")
