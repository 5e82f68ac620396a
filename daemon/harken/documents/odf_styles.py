"""OpenDocument styles and list definitions."""

from collections.abc import Iterable
from dataclasses import dataclass

from harken.documents.number_signs import has_sign_notation, mark_negative
from harken.documents.numbering import ListCounter, format_list_number
from harken.documents.package import Element, get_attribute, get_local_name
from harken.documents.symbol_fonts import is_symbol_font


@dataclass(frozen=True)
class _NumberStyle:
    literals: str
    color: str
    names_by_condition: dict[str, str]


class Styles:
    """The text, list and number styles of an OpenDocument file."""

    def __init__(self, roots: Iterable[Element] = ()) -> None:
        self._parents: dict[str, str] = {}
        self._properties: dict[str, dict[str, str]] = {}
        self._list_styles: dict[str, Element] = {}
        self._symbol_fonts: dict[str, str] = {}  # Font families by the name of their declaration.
        self._number_styles: dict[str, _NumberStyle] = {}
        for root in roots:
            self.add_styles(root)

    def add_styles(self, root: Element) -> None:
        """Index the styles and symbol fonts that are declared in `root`."""
        for style in root.iter("{*}style"):
            name = get_attribute(style, "name")
            self._parents[name] = get_attribute(style, "parent-style-name")
            self._properties[name] = {
                key.rpartition("}")[2]: value for element in (style, *style) for key, value in element.items()
            }
        for face in root.iter("{*}font-face"):
            family = get_attribute(face, "font-family").strip("'\"")
            if is_symbol_font(family):
                self._symbol_fonts[get_attribute(face, "name")] = family
        for style in root.iter("{*}number-style", "{*}currency-style", "{*}percentage-style"):
            self._number_styles[get_attribute(style, "name")] = _parse_number_style(style)
        for style in root.iter("{*}list-style", "{*}outline-style"):
            name = get_attribute(style, "name") if get_local_name(style) == "list-style" else ""
            self._list_styles[name] = style

    def get_property(self, style_name: str, property_name: str, default: str = "") -> str:
        """Return a property of the style `style_name`, or of the nearest ancestor that has it."""
        visited_names = set()
        while style_name in self._properties and style_name not in visited_names:
            visited_names.add(style_name)
            if property_name in self._properties[style_name]:
                return self._properties[style_name][property_name]
            style_name = self._parents[style_name]
        return default

    def find_symbol_font(self, style_names: Iterable[str]) -> str:
        """Return the font of the first of `style_names` that sets one if it is a symbol font, else an empty string."""
        for style_name in style_names if self._symbol_fonts else ():
            if font_name := self.get_property(style_name, "font-name"):
                return self._symbol_fonts.get(font_name, "")
        return ""

    def get_position(self, style_name: str) -> str:
        """Return "superscript", "subscript" or an empty string."""
        position = self.get_property(style_name, "text-position", "0")
        if position.startswith(("-", "sub")):
            return "subscript"
        return "" if position.startswith("0") else "superscript"

    def is_struck_out(self, style_name: str) -> bool:
        """Return whether the style `style_name` strikes text out."""
        # LibreOffice Calc writes only the type for a part of a cell.
        values = {self.get_property(style_name, f"text-line-through-{name}") for name in ("style", "type")}
        return values != {""} and "none" not in values

    def restore_sign(self, text: str, style_name: str) -> str:
        """Return `text`, the display of a negative number, with its sign if the cell style `style_name` shows none."""
        style = self._number_styles.get(self.get_property(style_name, "data-style-name"))
        if style is None:
            return text
        names = style.names_by_condition
        positive = self._number_styles.get(names.get("value()>=0") or names.get("value()>0", ""))
        negative = self._number_styles.get(names.get("value()<0", ""), style)
        if positive is None or has_sign_notation(negative.literals, positive.literals):
            return text
        return mark_negative(text, use_minus=negative.color != positive.color)

    def build_label(self, list_style_name: str, level: int, counter: ListCounter, start_value: str = "") -> str:
        """Count an item at the one-based `level` and return its label. An empty name selects heading numbering."""
        level_styles = self._list_styles.get(list_style_name, ())
        levels = {int(get_attribute(element, "level", "1")): element for element in level_styles}
        definition = levels.get(level)
        if definition is None or get_local_name(definition).endswith(("bullet", "image")):
            return "- " if list_style_name else ""
        start = int(start_value or get_attribute(definition, "start-value", "1"))
        counter.count_item(level, start, restart=bool(start_value))
        first_level = max(1, level - int(get_attribute(definition, "display-levels", "1")) + 1)
        numbers = [
            format_list_number(counter.numbers.get(index, 1), number_style)
            for index in range(first_level, level + 1)
            if (number_style := get_attribute(levels.get(index), "num-format"))
        ]
        label = get_attribute(definition, "num-prefix") + ".".join(numbers) + get_attribute(definition, "num-suffix")
        return f"{label.strip()} " if label.strip() else ""


def _parse_number_style(style: Element) -> _NumberStyle:
    literals = "".join(element.text or "" for element in style.iterfind("{*}text"))
    names_by_condition = {
        get_attribute(element, "condition").replace(" ", ""): get_attribute(element, "apply-style-name")
        for element in style.iterfind("{*}map")
    }
    return _NumberStyle(literals, get_attribute(style.find("{*}text-properties"), "color"), names_by_condition)
