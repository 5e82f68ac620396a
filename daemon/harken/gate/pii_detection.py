"""Card, account and identity numbers in text that is about to leave the machine."""

import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote_plus

from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.cn import ric
from stdnum.de import idnr
from stdnum.es import dni
from stdnum.fr import nir
from stdnum.in_ import aadhaar
from stdnum.us import ssn


def _has_iban_prefix(text: str) -> bool:
    """Return whether `text` starts with a valid IBAN. The pattern can also match a word that follows it."""
    return any(iban.is_valid(text[:end]) for end in range(15, len(text) + 1))


_NUMBER_FORMATS: tuple[tuple[str, str, Callable[[str], bool]], ...] = (
    ("a card number", r"[2-6]\d{3}(?:[ -]?\d{4}){3}|3\d{3}[ -]?\d{6}[ -]?\d{4,5}|[46]\d{18}", luhn.is_valid),
    ("a bank account number", r"[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}", _has_iban_prefix),
    ("a US social security number", r"\d{3}[ -]\d\d[ -]\d{4}", ssn.is_valid),
    ("a UK national insurance number", r"[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]", bool),
    ("a Chinese identity number", r"\d{17}[\dX]", ric.is_valid),
    ("a German tax number", r"\d\d ?\d{3} ?\d{3} ?\d{3}", idnr.is_valid),
    ("a French social security number", r"[12](?: ?\d){14}", nir.is_valid),
    ("a Spanish identity number", r"\d{8}-?[A-Z]", dni.is_valid),
    ("a Brazilian taxpayer number", r"\d{3}\.\d{3}\.\d{3}-\d\d", cpf.is_valid),
    ("an Aadhaar number", r"(?<!\d )\d{4} \d{4} \d{4}(?! \d)", aadhaar.is_valid),
)


def find_personal_numbers(text: str) -> Iterator[str]:
    """Yield the kind and the first four characters of each valid number in `text`, which may be URL-encoded."""
    text = re.sub(r"[^\S\n]", " ", unquote_plus(text))
    for kind, pattern, is_valid in _NUMBER_FORMATS:
        for number in dict.fromkeys(re.findall(rf"(?<![A-Za-z\d])(?:{pattern})(?![A-Za-z\d])", text)):
            compact_number = re.sub(r"[ .-]", "", number)
            if is_valid(compact_number):
                yield f"{kind} (starting {compact_number[:4]})"
