"""Load reply_phrases.toml, and compare text regardless of wrapping, case and punctuation."""

import re
import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

# What a mail program appends to a link when it converts HTML to text, and what `html_text` appends.
LINK_TARGET = re.compile(r"<(?:https?|mailto|tel):[^<>\s]*>|(?<=\])\((?:https?|mailto|tel):[^()\s]*\)")


def normalize_text(text: str) -> str:
    """Return only the letters and digits of `text`, in lower case and without link targets."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", LINK_TARGET.sub("", text)).lower())


def is_boilerplate(paragraph: str) -> bool:
    """Return whether `paragraph` has a phrase of a known banner, disclaimer or footer."""
    paragraph_key = normalize_text(paragraph)
    return any(normalize_text(phrase) in paragraph_key for phrase in load_phrases()["boilerplate"])


@cache
def load_phrases() -> dict[str, list[str]]:
    """Return the phrase lists of reply_phrases.toml by key. The file is read once."""
    return tomllib.loads(files(__package__).joinpath("reply_phrases.toml").read_text(encoding="utf-8"))
