"""Turn the bytes of a fetched page into text. The resident never imports this."""

from dataclasses import dataclass
from email.message import Message

from selectolax.lexbor import LexborHTMLParser

from harken.common.charsets import decode_labelled_content
from harken.common.errors import HarkenError
from harken.common.html_text import split_tree
from harken.common.text_decoding import BinaryContentError, DecodedText

MAX_HTML_LENGTH = 3 << 20  # characters that are read of a page
REST_HEADING = "[The rest of the page:]"

_MAIN_SELECTOR = "main:not([hidden]), [role=main]"
_PERIPHERAL_SELECTOR = (
    "nav, aside, dialog, body > footer, [role=navigation], [role=banner], [role=contentinfo], [role=dialog], "
    ":is(div, ul):is(.nav, .navbar, .navigation, .sidebar, #nav, #navbar, #navigation, #sidebar, #footer)"
)


@dataclass(frozen=True)
class PageSource:
    """The decoded content of a page, before any conversion from HTML."""

    decoded: DecodedText
    is_html: bool


def decode_page(content: bytes, content_type: str) -> PageSource:
    """Decode `content`, which came with the header value `content_type`. Raise HarkenError if it is not text."""
    headers = Message()
    headers["Content-Type"] = content_type
    is_html = "html" in headers.get_content_type() if content_type else content[:1024].lstrip().startswith(b"<")
    is_markup = is_html or headers.get_content_type().endswith("xml")
    failure = HarkenError(f"It is not text, but {content_type.partition(';')[0][:60] or 'of an unknown type'}.")
    try:
        decoded = decode_labelled_content(content, headers.get_content_charset(""), is_html=is_markup)
    except BinaryContentError:
        raise failure from None
    if "\0" in decoded.text[:4096] or content.startswith(b"%PDF"):
        raise failure
    return PageSource(decoded, is_html)


def extract_text(content: bytes, content_type: str, url: str) -> str:
    """Return the text of the page at `url`. Of HTML, the main content comes first and navigation last."""
    source = decode_page(content, content_type)
    text = source.decoded.text
    sections = _convert_page(text[:MAX_HTML_LENGTH], url) if source.is_html else [text]
    if source.is_html and len(text) > MAX_HTML_LENGTH:
        sections.append(f"[Partial: only the first {MAX_HTML_LENGTH:,} characters of the page's HTML were read.]")
    if source.decoded.is_guessed:
        sections.insert(0, f"[The page declares no encoding, so {source.decoded.encoding} was guessed.]")
    return "\n\n".join(filter(None, sections))


def _convert_page(html: str, url: str) -> list[str]:
    tree = LexborHTMLParser(html)
    if main_elements := tree.css(_MAIN_SELECTOR):
        main_text, other_text = split_tree(tree, main_elements, url)
    else:
        other_text, main_text = split_tree(tree, tree.css(_PERIPHERAL_SELECTOR), url)
    title_element = tree.css_first("head > title")
    title = " ".join(title_element.text().split()) if title_element is not None else ""
    sections = [main_text, REST_HEADING if main_text and other_text else "", other_text]
    if not (main_text or other_text) and tree.css_first("script") is not None:
        sections = ["[The page has no text. It may be drawn by JavaScript.]"]
    return sections if title in main_text else [f"Title: {title}", *sections]
