"""Find the signature at the end of a reply."""

import re
from collections.abc import Callable
from functools import cache

from harken.integrations.mail.reply_phrases import is_boilerplate, load_phrases, normalize_text

MAX_APP_SIGNATURE_LENGTH = 200
DELIMITER = "-- "  # RFC 3676. Without the space it is an ordinary line.

_POSTSCRIPT = re.compile(r"(?im)^\s*(?:(?:p\.? ?){1,2}s\b|追伸|附言)")
_SIGNATURE_SELECTOR = (
    ".gmail_signature, .moz-signature, #Signature, #AppleMailSignature, #ms-outlook-mobile-signature, "
    "#composer_signature, .protonmail_signature_block, sign"
)


def remove_app_signature(text: str) -> str:
    """Return `text` without a last line such as "Sent from my iPhone"."""
    body, _, last_line = text.rstrip().rpartition("\n")
    if len(last_line) > MAX_APP_SIGNATURE_LENGTH or not _compile_app_signatures().fullmatch(normalize_text(last_line)):
        return text
    return body.rstrip().removesuffix("\n--").rstrip()


@cache
def _compile_app_signatures() -> re.Pattern[str]:
    phrases = load_phrases()
    products = "|".join(map(normalize_text, phrases["products"]))
    words = "|".join(map(normalize_text, phrases["product_words"]))
    # A product may have a model number, and a case ending as in the Polish "iPhone'a".
    name = rf"(?:{words}){{0,4}}(?:{products})(?:{words}|{products}|[a-z]?\d{{1,3}}g?){{0,7}}(?:[au]|sta|ról|umdan)?"
    platforms = "|".join(map(normalize_text, phrases["platforms"]))
    advertised_name = rf"(?:outlook(?:{words})(?:{platforms})|(?:{platforms})(?:{words})outlook)"
    patterns = [_fill_template(template, name) for template in phrases["app_signatures"]]
    patterns += [_fill_template(template, advertised_name) for template in phrases["app_advertisements"]]
    return re.compile("|".join(patterns))


def _fill_template(template: str, name_pattern: str) -> str:
    return name_pattern.join(map(normalize_text, template.split("{}")))


def list_html_signatures(html: str) -> list[str]:
    """Return the text of each element that a mail program has marked as a signature."""
    from selectolax.lexbor import LexborHTMLParser

    from harken.common.html_text import convert_html

    elements = LexborHTMLParser(html).css(_SIGNATURE_SELECTOR)[:5]
    return [convert_html(element.html or "") for element in elements]


def find_signed_answer(
    sections: list[str], is_exact_answer: Callable[[str], bool], sender_name: str, html_signatures: list[str]
) -> str | None:
    """Return the first line of `sections` if it is an exact answer, such as "yes", and the rest is only a signature.

    `sections` are the texts between quotations, so a signature ends with its section.
    Any other reply keeps its signature, since the model can skip one but cannot recover a line that was cut.
    """
    first_section, *other_sections = [section for section in sections if section.strip()] or [""]
    first_line, _, remainder = first_section.lstrip().partition("\n")
    if not is_exact_answer(first_line):
        return None
    closings = set(map(normalize_text, load_phrases()["closings"]))
    names = {normalize_text(name) for name in (sender_name, *sender_name.split())}
    salutations = (closings | names | {closing + name for closing in closings for name in names}) - {""}
    signature_keys = set(map(normalize_text, html_signatures)) - {""}
    is_signed = all(_is_signature(section, salutations, signature_keys) for section in (remainder, *other_sections))
    return first_line.strip() if is_signed else None


def _is_signature(section: str, salutations: set[str], signature_keys: set[str]) -> bool:
    if _POSTSCRIPT.search(section):
        return False
    lines = remove_app_signature(section).split("\n")
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        remainder = "\n".join(lines[index:])
        if normalize_text(remainder) in signature_keys:
            return True
        if line == DELIMITER:
            paragraphs = re.split(r"\n\s*\n", remainder.removeprefix(DELIMITER).strip())
            return not any(map(_is_prose, paragraphs[1:]))
        if normalize_text(line) not in salutations and line.strip() != DELIMITER.strip():
            return False
    return True


def _is_prose(paragraph: str) -> bool:
    """Return whether `paragraph` resembles a sentence, as opposed to contact details or a disclaimer."""
    words = [word for word in re.split(r"[\s,]+", paragraph) if word.isalpha()]
    uncapitalized_count = sum(not word[0].isupper() for word in words)
    is_sentence = paragraph.endswith((".", "!", "?", "。")) or 2 * uncapitalized_count >= max(len(words), 1)
    return is_sentence and not is_boilerplate(paragraph)
