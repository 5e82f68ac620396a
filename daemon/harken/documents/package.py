"""The ZIP container and XML parts of Office Open XML and OpenDocument files.

Elements and attributes are matched by local name, because Strict and Transitional OOXML differ in their namespaces.
"""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote

from lxml import etree

from harken.common.errors import HarkenError

MAX_XML_BYTES = 512 << 20  # All XML parts together, uncompressed.
MAX_TREE_BYTES = 48 << 20  # One part that is parsed whole. Its tree takes 10 to 15 times as much memory.

type Element = etree._Element


@dataclass(frozen=True)
class Relationship:
    """A reference from one part of a package to the part named `part`."""

    kind: str  # The last segment of the relationship type, such as "header".
    part: str


class Package:
    """A ZIP container of document parts, whose names are case-insensitive.

    Raise HarkenError if `content` is not a valid ZIP file, or if its XML and binary parts exceed MAX_XML_BYTES.
    """

    def __init__(self, content: bytes) -> None:
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(content))
        except zipfile.BadZipFile:
            raise HarkenError("It is a damaged or incomplete ZIP container, and cannot be read.") from None
        entries = self._archive.infolist()
        self._entries = {entry.filename.replace("\\", "/").lower(): entry for entry in entries}
        self._relationships: dict[str, dict[str, Relationship]] = {}
        # zipfile returns no more than the declared size of an entry.
        xml_bytes = sum(entry.file_size for name, entry in self._entries.items() if name.endswith((".xml", ".bin")))
        if xml_bytes > MAX_XML_BYTES:
            raise HarkenError(f"It expands to {xml_bytes >> 20:,} MiB, and the limit is {MAX_XML_BYTES >> 20} MiB.")

    def has_part(self, part: str) -> bool:
        """Return whether the package contains `part`."""
        return part.lower() in self._entries

    def open_part(self, part: str, max_bytes: int = MAX_XML_BYTES) -> IO[bytes]:
        """Open `part` for reading. Raise HarkenError if it is missing or expands to more than `max_bytes`."""
        entry = self._entries.get(part.lower())
        if entry is None:
            raise HarkenError(f"It is damaged: its part {part!r:.80} is missing.")
        if entry.file_size > max_bytes:
            size_mib = entry.file_size >> 20
            raise HarkenError(
                f"Its part {part!r:.80} expands to {size_mib:,} MiB, and the limit is {max_bytes >> 20} MiB."
            )
        return self._archive.open(entry)

    def parse_part(self, part: str) -> Element:
        """Return the XML root element of `part`. Raise HarkenError if it is missing or exceeds MAX_TREE_BYTES."""
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.parse(self.open_part(part, MAX_TREE_BYTES), parser).getroot()

    def stream_part(self, part: str, *local_names: str) -> Iterator[Element]:
        """Yield each complete element with one of `local_names`, then free it and its preceding siblings."""
        tags = [f"{{*}}{name}" for name in local_names]
        events = etree.iterparse(
            self.open_part(part), tag=tags, resolve_entities=False, remove_comments=True, remove_pis=True
        )
        for _, element in events:
            yield element
            element.clear()
            parent = element.getparent()
            while parent is not None and element.getprevious() is not None:
                del parent[0]

    def get_relationships(self, part: str) -> dict[str, Relationship]:
        """Return the internal relationships of `part` by their id. An empty `part` is the package itself."""
        if part not in self._relationships:
            directory, name = posixpath.split(part)
            relationships_part = posixpath.join(directory, "_rels", f"{name}.rels")
            elements = self.parse_part(relationships_part) if self.has_part(relationships_part) else ()
            self._relationships[part] = {
                element.get("Id", ""): _parse_relationship(element, directory)
                for element in elements
                if element.get("TargetMode") != "External"
            }
        return self._relationships[part]

    def find_related_part(self, part: str, kind: str) -> str | None:
        """Return the first part to which `part` has a relationship of type `kind`, or None."""
        relationships = self.get_relationships(part).values()
        return next((relationship.part for relationship in relationships if relationship.kind == kind), None)

    def parse_related_part(self, part: str, kind: str) -> Element:
        """Return the root of the first part of `kind` that `part` refers to, or an empty element if there is none."""
        related_part = self.find_related_part(part, kind)
        return self.parse_part(related_part) if related_part else etree.Element("missing")

    def resolve_reference(self, part: str, element: Element, attribute: str = "id") -> str:
        """Return the part to which the relationship attribute `r:attribute` of `element` in `part` refers."""
        suffix = f"relationships}}{attribute}"
        relationship_id = next((value for key, value in element.items() if key.endswith(suffix)), "")
        relationship = self.get_relationships(part).get(relationship_id)
        if relationship is None:
            raise HarkenError(f"It is damaged: {part!r:.80} has no relationship {relationship_id!r:.40}.")
        return relationship.part


def _parse_relationship(element: Element, directory: str) -> Relationship:
    target = posixpath.normpath(posixpath.join("/", directory, unquote(element.get("Target", ""))))
    return Relationship(element.get("Type", "").rpartition("/")[2], target.lstrip("/"))


def get_local_name(element: Element) -> str:
    """Return the tag of `element` without its namespace."""
    return str(element.tag).rpartition("}")[2]


def get_attribute(element: Element | None, local_name: str, default: str = "") -> str:
    """Return the attribute `local_name` of `element` in any namespace, or `default` if either is missing."""
    for key, value in element.items() if element is not None else ():
        if key.rpartition("}")[2] == local_name:
            return value
    return default


def is_true(value: str | None) -> bool:
    """Return whether `value` is an XML attribute value that means true."""
    return value in ("1", "true", "on")
