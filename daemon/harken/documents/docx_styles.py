"""Word's styles and list definitions."""

import re
from collections import defaultdict
from collections.abc import Iterator

from harken.documents.document import Document
from harken.documents.numbering import ListCounter, format_list_number
from harken.documents.package import Element, get_attribute, get_local_name

NUMBER_STYLES = {
    "decimal": "1",
    "decimalZero": "01",
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
}
_MAX_LEVEL = 8


def get_value(element: Element | None, path: str, default: str = "") -> str:
    """Return the `w:val` of the element at `path` below `element`."""
    return get_attribute(element.find(path), "val", default) if element is not None else default


def index_run_properties(parent: Element) -> dict[str, Element]:
    """Return the direct run properties of the run or style `parent` by name."""
    properties = {get_local_name(element): element for element in next(parent.iterchildren("{*}rPr"), ())}
    fonts = properties.get("rFonts")
    if fonts is not None and not any(get_attribute(fonts, name) for name in ("ascii", "hAnsi", "asciiTheme")):
        del properties["rFonts"]  # It sets only other scripts, so the Latin font is inherited.
    return properties


class Styles:
    """The style definitions of a Word document, with inheritance."""

    def __init__(self, root: Element) -> None:
        self._styles = {get_attribute(style, "styleId"): style for style in root.iterfind("{*}style")}
        self._run_properties: dict[str, dict[str, Element]] = {}

    def get_run_properties(self, style_id: str) -> dict[str, Element]:
        """Return the run properties of the style `style_id` by name, including inherited ones."""
        if style_id not in self._run_properties:
            properties: dict[str, Element] = {}
            for style in self.iterate_chain(style_id):
                properties = index_run_properties(style) | properties
            self._run_properties[style_id] = properties
        return self._run_properties[style_id]

    def iterate_chain(self, style_id: str) -> Iterator[Element]:
        """Yield the style `style_id` and the styles that it is based on, nearest first."""
        visited_ids = set()
        while style_id in self._styles and style_id not in visited_ids:
            visited_ids.add(style_id)
            yield self._styles[style_id]
            style_id = get_value(self._styles[style_id], "{*}basedOn")


class Numbering:
    """Computes the labels of list paragraphs, which must be passed in document order."""

    def __init__(self, root: Element, styles: Styles, document: Document) -> None:
        self._styles = styles
        self._document = document
        self._instances = {get_attribute(element, "numId"): element for element in root.iterfind("{*}num")}
        self._definitions = {
            get_attribute(element, "abstractNumId"): element for element in root.iterfind("{*}abstractNum")
        }
        self._counters: defaultdict[Element, ListCounter] = defaultdict(ListCounter)
        self._started_levels: set[tuple[Element, int]] = set()

    def build_label(self, paragraph: Element) -> str:
        """Return the indentation and the number or bullet of `paragraph`, or an empty string if it is in no list."""
        style_id = get_value(paragraph, "{*}pPr/{*}pStyle")
        sources = [paragraph, *self._styles.iterate_chain(style_id)]
        instance = self._instances.get(_find_list_property(sources, "numId"))
        definition = self._find_definition(instance)
        if instance is None or definition is None:
            return ""
        levels = _index_by_level(definition.iterfind("{*}lvl"))
        levels |= _index_by_level(instance.iterfind("{*}lvlOverride/{*}lvl"))
        style_level = next((index for index in levels if get_value(levels[index], "{*}pStyle", "-") == style_id), 0)
        level = min(int(_find_list_property(sources, "ilvl") or style_level), _MAX_LEVEL)
        if level not in levels:
            return ""
        # Instances of one definition share their counter. An override restarts it at the instance's first item.
        override = _index_by_level(instance.iterfind("{*}lvlOverride")).get(level)
        start_override = get_value(override, "{*}startOverride")
        restart = bool(start_override) and (instance, level) not in self._started_levels
        self._started_levels.add((instance, level))
        counter = self._counters[definition]
        for outer_level in levels.keys() & range(level):
            counter.numbers.setdefault(outer_level, int(get_value(levels[outer_level], "{*}start", "0")))
        counter.count_item(level, int(start_override or get_value(levels[level], "{*}start", "0")), restart=restart)
        label = self._format_label(levels, level, counter)
        return f"{'  ' * level}{label} " if label else ""

    def _find_definition(self, instance: Element | None) -> Element | None:
        definition = self._definitions.get(get_value(instance, "{*}abstractNumId"))
        if linked_style_id := get_value(definition, "{*}numStyleLink"):
            list_id = _find_list_property(list(self._styles.iterate_chain(linked_style_id)), "numId")
            return self._definitions.get(get_value(self._instances.get(list_id), "{*}abstractNumId"))
        return definition

    def _format_label(self, levels: dict[int, Element], level: int, counter: ListCounter) -> str:
        if get_value(levels[level], "{*}numFmt") == "bullet":
            return "-"
        is_legal_style = levels[level].find("{*}isLgl") is not None

        def format_placeholder(match: re.Match[str]) -> str:
            index = int(match[1]) - 1
            number_format = "decimal" if is_legal_style else get_value(levels.get(index), ".//{*}numFmt", "decimal")
            if number_format == "none":
                return ""
            if number_format not in NUMBER_STYLES:
                self._document.add_note(f"List numbers in the style {number_format:.40} are shown as digits.")
            return format_list_number(counter.numbers.get(index, 1), NUMBER_STYLES.get(number_format, "1"))

        return re.sub(r"%([1-9])", format_placeholder, get_value(levels[level], "{*}lvlText"))


def _find_list_property(sources: list[Element], name: str) -> str:
    values = (get_value(source, f"{{*}}pPr/{{*}}numPr/{{*}}{name}") for source in sources)
    return next(filter(None, values), "")


def _index_by_level(elements: Iterator[Element]) -> dict[int, Element]:
    return {int(get_attribute(element, "ilvl", "0")): element for element in elements}
