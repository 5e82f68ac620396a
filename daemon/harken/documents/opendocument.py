"""Read OpenDocument files: select the reader by media type."""

from collections.abc import Iterator

from harken.common.errors import HarkenError
from harken.documents.document import Document
from harken.documents.ods import read_ods
from harken.documents.odt import read_odt
from harken.documents.package import Package

_MANIFEST_PART = "META-INF/manifest.xml"


def read_opendocument(package: Package, document: Document) -> Iterator[str]:
    """Return the lines of a text, presentation, drawing or spreadsheet."""
    if (
        package.has_part(_MANIFEST_PART)
        and package.parse_part(_MANIFEST_PART).find(".//{*}encryption-data") is not None
    ):
        raise HarkenError("It needs a password.")
    media_type = package.open_part("mimetype").read(200)
    return read_ods(package, document) if b"spreadsheet" in media_type else read_odt(package, document)
