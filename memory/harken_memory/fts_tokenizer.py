"""Tokenize text for FTS5. No part of a query is interpreted as FTS5 syntax."""

import re
import unicodedata

MAX_QUERY_WORDS = 64

# Scripts written without spaces: kana, Han and Hangul.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")

_STOP_TEXT = """
a about after again all also am an and any are as at be because been before being but by can could d did do
does doing for from had has have having he hello her here hers hey hi him his how i if in into is it its just
ll m me my of off ok on or our out over please re s she should so some such t than thanks that the their them
then there these they this those to too up us ve very was we were what when where which while who whom why will
with would you your
"""
STOP_WORDS = frozenset(_STOP_TEXT.split())


def split_words(text: str) -> list[str]:
    """Return the case-folded words of `text`. A script without spaces yields its unigrams and bigrams."""
    words = []
    for unspaced, word in _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            words.append(word)
        else:
            words += [*unspaced, *(unspaced[i : i + 2] for i in range(len(unspaced) - 1))]
    return words


def build_index_text(text: str) -> str:
    """Return the value to store in an FTS5 column for `text`."""
    return " ".join(split_words(text))


def extract_keywords(query: str) -> list[str]:
    """Return the first MAX_QUERY_WORDS distinct words of `query` that are not stop words."""
    return [word for word in dict.fromkeys(split_words(query)) if word not in STOP_WORDS][:MAX_QUERY_WORDS]


def build_match_expression(terms: list[str]) -> str:
    """Return an FTS5 expression that matches any of `terms`, which must come from `split_words`."""
    return " OR ".join(f'"{term}"' for term in terms) or '""'
