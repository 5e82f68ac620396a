"""Split iCalendar text into components, so that damage in one of them does not affect the others.

Values stay unparsed. icalendar's parser rejects a whole file for one structural error, and shares VTIMEZONEs between
all files of a process.
"""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Self

from harken.common.errors import HarkenError
from harken.common.text import truncate_line
from harken.common.text_decoding import BinaryContentError, DecodedText, decode_text
from harken.integrations.calendar.ical import Document

NOT_ICALENDAR = "It is not an iCalendar (ICS) file."

_TOP_LEVEL_NAMES = ("VEVENT", "VTODO", "VJOURNAL", "VFREEBUSY", "VTIMEZONE")
_PROPERTY_NAME = re.compile(r"([\w-]+)[ \t]*(?::|;(?=.*:))", re.ASCII)
_BOUNDARY = re.compile(r"\ufeff?(BEGIN|END)\s*:\s*([A-Z][\w-]*)\s*", re.IGNORECASE)
# RFC 5545, section 3.1: a producer may fold a line inside a multibyte character.
_FOLD_INSIDE_CHARACTER = re.compile(rb"(?<=[\x80-\xff])\r?\n[ \t](?=[\x80-\xbf])")


@dataclass(eq=False)
class Component:
    """An iCalendar component with unparsed lines. `is_truncated` means that the data ends inside it."""

    name: str
    lines: dict[str, list[str]] = field(default_factory=dict)  # Unfolded content lines, by upper-case property name.
    children: list[Self] = field(default_factory=list)
    invalid_lines: list[str] = field(default_factory=list)
    is_closed: bool = False
    is_truncated: bool = False

    def get_line(self, name: str) -> str:
        """Return the first content line of the property `name`, or an empty string."""
        return self.lines.get(name, [""])[0]

    def get_raw_value(self, name: str) -> str:
        """Return the text after the first colon of the property `name`, which must have no quoted parameter."""
        return self.get_line(name).partition(":")[2].strip()

    def list_children(self, name: str) -> list[Self]:
        """Return the direct subcomponents of the type `name`."""
        return [child for child in self.children if child.name == name]

    def dump_lines(self) -> list[str]:
        """Return the unfolded lines of this component and its children, without the invalid lines."""
        own_lines = [line for lines in self.lines.values() for line in lines]
        child_lines = [line for child in self.children for line in child.dump_lines()]
        return [f"BEGIN:{self.name}", *own_lines, *child_lines, f"END:{self.name}"]


def decode_document(document: Document) -> DecodedText:
    """Decode the content of `document`. Raise HarkenError if it is binary."""
    try:
        return decode_text(_FOLD_INSIDE_CHARACTER.sub(b"", document.content), document.encoding)
    except BinaryContentError:
        raise HarkenError(NOT_ICALENDAR) from None


def split_calendars(text: str) -> list[Component]:
    """Return the VCALENDAR components of `text`. Raise HarkenError if it has none."""
    calendars: list[Component] = []
    stack: list[Component] = []
    for line in _unfold_lines(text):
        boundary = _BOUNDARY.fullmatch(line)
        if boundary is None:
            _add_line(stack, line)
            continue
        name = boundary[2].upper()
        if boundary[1].upper() == "END":
            _close_component(stack, name)
        elif name == "VCALENDAR":
            calendars.append(Component(name))
            stack = calendars[-1:]
        elif name in _TOP_LEVEL_NAMES and calendars:
            # These never nest, so a missing END line affects only the component that lacks it.
            stack = [calendars[-1], Component(name)]
            stack[0].children.append(stack[1])
        elif stack:
            stack.append(Component(name))
            stack[-2].children.append(stack[-1])
    for component in stack:
        component.is_truncated = True
    if not calendars:
        raise HarkenError(NOT_ICALENDAR)
    return calendars


def _unfold_lines(text: str) -> list[str]:
    text = re.sub(r"[\r\n]+", "\n", text)
    if not re.search(r"(?im)^BEGIN\s*:\s*VEVENT", text) and re.search(r"(?im)^[ \t]+BEGIN:V", text):
        # The file is indented, and unfolding would join its properties.
        text = re.sub(r"(?m)^[ \t]+(?=[A-Z][A-Z-]+[:;])", "", textwrap.dedent(text))
    text = text.strip()
    padding = re.match(r"[^\n]*?VCALENDAR([ \t]+)\n", text[:200])
    if padding and text.count(padding[1] + "\n") == text.count("\n"):
        text = text.replace(padding[1] + "\n", "\n")
    return text.replace("\n ", "").replace("\n\t", "").split("\n")


def _add_line(stack: list[Component], line: str) -> None:
    if not stack or not line.strip():
        return
    match = _PROPERTY_NAME.match(line)
    if match and match[1].upper() not in ("BEGIN", "END"):
        stack[-1].lines.setdefault(match[1].upper(), []).append(line)
    else:
        stack[-1].invalid_lines.append(line)


def _close_component(stack: list[Component], name: str) -> None:
    names = [component.name for component in stack]
    if name in names:
        index = names.index(name)
        stack[index].is_closed = True
        del stack[index:]
    elif stack:
        stack[-1].invalid_lines.append(f"END:{name}")


def describe_damage(calendar: Component) -> list[str]:
    """Return a sentence for each defect of `calendar` that may hide an event."""
    warnings = []
    if calendar.is_truncated:
        warnings.append("The data is truncated before END:VCALENDAR, so events may be missing.")
    for component in (calendar, *calendar.children):
        is_known = component.name in _TOP_LEVEL_NAMES
        if not is_known and "DTSTART" in component.lines and "SUMMARY" in component.lines:
            titles = ", ".join(
                f"“{truncate_line(line.partition(':')[2], 60)}”" for line in component.lines["SUMMARY"][:5]
            )
            warnings.append(f"The event {titles} is left out: it has no valid BEGIN:VEVENT line.")
    return warnings
