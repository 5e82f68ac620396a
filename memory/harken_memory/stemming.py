"""Lexical analysis for ranking: hashed word stems, called terms, and wording traits."""

import re
import unicodedata
import zlib
from enum import IntFlag, auto
from functools import lru_cache

import Stemmer

from harken_memory.fts_tokenizer import STOP_WORDS, split_words

# A stemmer cannot match "buy" in a question with "bought" in its answer. Each group starts with its base form.
_IRREGULAR_FORMS = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
child children kid kids, choose chose chosen, come came, draw drew drawn, drink drank drunk, drive drove driven,
eat ate eaten, fall fell fallen, father dad daddy, favorite favourite fav fave, feed fed, feel felt, fight fought,
find found, fly flew flown, foot feet, forget forgot forgotten, get got gotten, give gave given, go went gone,
grandfather grandpa, grandmother grandma granny, grow grew grown, hear heard, hold held, keep kept, know knew known,
lead led, learn learnt, lend lent, lose lost, make made, man men, meet met, mother mom mum mommy, pay paid,
person people, photo pic pics picture pictures, ride rode ridden, run ran, say said, see saw seen, sell sold,
send sent, shoot shot, sing sang sung, sit sat, sleep slept, speak spoke spoken, spend spent, stand stood,
steal stole stolen, swim swam swum, take took taken, teach taught, tell told, think thought, throw threw thrown,
tooth teeth, wake woke woken, wear wore worn, win won, woman women, write wrote written, color colour colours,
movie film films, bike bicycle bicycles
"""
_BASE_FORMS = {form: forms.split()[0] for forms in _IRREGULAR_FORMS.split(",") for form in forms.split()[1:]}
_STEMMER = Stemmer.Stemmer("english", 0)
_ACCENTS = re.compile("[\u0300-\u036f]")
_WONT = re.compile(r"\bwon['’]t\b", re.I)


@lru_cache(50_000)
def hash_stem(word: str) -> int:
    """Return the term of the lower-case `word`: the CRC-32 of its English stem, ignoring accents."""
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return zlib.crc32(_STEMMER.stemWord(_BASE_FORMS.get(unaccented, unaccented)).encode())


def extract_terms(text: str) -> list[int]:
    """Return the terms of `text` in order, with repeats. Stop words are dropped unless there are no others."""
    words = split_words(_WONT.sub("will not", text))
    content_words = [word for word in words if word not in STOP_WORDS]
    return [hash_stem(word) for word in content_words or words]


class Trait(IntFlag):
    """A property of a text's wording. The bits are stored in the `traits` column, so the order must not change."""

    QUESTION = auto()
    ONLY_QUESTION = auto()
    FIRST_PERSON = auto()
    SELF_DISCLOSURE = auto()
    SECOND_PERSON = auto()
    DATED = auto()
    PAST = auto()
    PLANNED = auto()
    DURATION = auto()
    NUMBER = auto()
    NAME = auto()
    QUOTE = auto()
    ATTACHMENT = auto()
    REASON = auto()
    PREFERENCE = auto()
    IMPERATIVE = auto()


_UNIT = r"(?:day|week|weekend|month|year|night|summer|winter|spring|fall|autumn|mon|tue|wed|thu|fri|sat|sun)"
_TRAIT_REGEXES = {
    Trait.QUESTION: r"[?？]",
    Trait.ONLY_QUESTION: r"\A(?:[^.!。！]|\.(?=\w))*[?？]\s*\Z",
    Trait.FIRST_PERSON: r"(?i)\b(?:i|my|we|our|me)\b|我|私",
    Trait.SELF_DISCLOSURE: r"(?i)\b(?:my|our)\b"
    r"|\b(?:i|we)(?:['’]ve)? (?:just|recently|finally|also|started|got)\b",
    Trait.SECOND_PERSON: r"(?i)\byour?\b|你|あなた",
    Trait.DATED: rf"(?i)\b(?:yesterday|today|tomorrow|tonight|ago|recently|(?:last|next|this|other) {_UNIT}\w*"
    r"|(?:19|20)\d\d)\b|\d[年月日]|[昨今明][天日]",
    Trait.PAST: r"(?i)\b(?:i|we) (?:\w+ )?(?:\w+ed|went|got|had|took|made|did|saw|won|met|bought|found|was|were)\b",
    Trait.PLANNED: r"(?i)\b(?:plan\w*|going to|gonna|next|soon|hop(?:e|ing) to|want to|thinking (?:of|about))\b",
    Trait.DURATION: r"(?i)\b(?:since|years?|months?|weeks?|hours?)\b",
    Trait.NUMBER: r"(?i)\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice|first|second|third)\b",
    Trait.NAME: r"[a-z] [A-Z][a-z]{2}",
    Trait.QUOTE: r"[\"“「《]",
    Trait.ATTACHMENT: r"\[[^\[\]]+\]",
    Trait.REASON: r"(?i)\b(?:because|cause|so that|that['’]s why|inspir\w+|remind\w*)\b|因为|由于",
    Trait.PREFERENCE: r"(?i)\b(?:fav\w*|i (?:\w+ )?(?:love|like|enjoy|prefer|hate))\b|喜欢|好き",
    Trait.IMPERATIVE: r"(?i)\A(?:(?:and|also|now|please|can you|could you) )*(?:add|book|cancel|check|compare|convert"
    r"|count|create|define|delete|draft|explain|find|fix|give|help|list|look|make|move|open|pick|plan"
    r"|put (?:it|that|this)|read|recommend|remind|remove|rename|reply|search|send|set|show"
    r"|suggest|summari[sz]e|tell|translate|write)\b|\A(?:请|帮我)",
}
_STATEMENT = re.compile(
    r"(?i)\b(?:my|our)\b|\b(?:i|we)['’]|\b(?:as|because|since|that) (?:i|we)\b|[,.;:，。] ?\w|我|私"
)
_PLEASANTRIES = frozenset(
    split_words("good great morning night evening thank cheers bye yes no okay sure nice cool fine")
)
_TRAIT_PATTERNS = [(int(trait), re.compile(regex)) for trait, regex in _TRAIT_REGEXES.items()]


def detect_traits(text: str) -> int:
    """Return the `Trait` bits that the first 2,000 characters of `text` match."""
    return sum(trait for trait, pattern in _TRAIT_PATTERNS if pattern.search(text, 0, 2000))


def can_contain_fact(text: str) -> bool:
    """Return False if `text` is only pleasantries, or a short question or command with no statement in it."""
    traits = detect_traits(text)
    if len(text) < 80 and traits & (Trait.ONLY_QUESTION | Trait.IMPERATIVE) and not _STATEMENT.search(text):
        return False
    return any(word not in STOP_WORDS and word not in _PLEASANTRIES for word in split_words(text[:2000]))
