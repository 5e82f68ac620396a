"""Parse a query into the inputs of ranking. A query is plain text, with no operators."""

import json
import re
from dataclasses import dataclass
from datetime import datetime

from harken_memory.database import Sql
from harken_memory.date_ranges import DateRange, parse_date_ranges
from harken_memory.fts_tokenizer import STOP_WORDS, split_words
from harken_memory.stemming import extract_terms, hash_stem

MAX_CHARACTERS = 2000
MAX_TERMS = 128
OWNER = "owner"
ASSISTANT = "assistant"
ROLES = {"owner": OWNER, "user": OWNER, "me": OWNER, "human": OWNER, "assistant": ASSISTANT, "harken": ASSISTANT}

_KIND_REGEXES = {
    "when": r"^when\b|\b(?:what|which) (?:year|month|day|date|time)\b|什么时候|何时|哪一?年|いつ",
    "how long": r"\bhow long\b|多久|多长时间",
    "how many": r"\bhow (?:many|much|often|old)\b|多少|几|いくつ|いくら",
    "name": r"^(?:who|where|which)\b|\b(?:names?|called|books?|movies?|games?|city|cities|countr\w+|places?)\b|谁|哪",
    "why": r"^why\b|\b(?:inspir|motivat|reason)|为什么|なぜ",
    "opinion": r"^how (?:do|does|did)\b|\b(?:say|think|feel|describe|advice|react\w*)\b",
    "plan": r"\b(?:plan\w*|going to|will|next|want\w*)\b",
    "liking": r"\b(?:fav\w+|enjoy\w*|likes?|loves?|prefer\w*)\b|喜欢|好き",
    "several": r"^(?:what|which|where|who)\b.*\b(?:has|have|are|were)\b|\bboth\b|\bhow many times\b",
    "of self": r"\b(?:i|my|we|our|mine)\b|我|私",
    "history": r"\b(?:before|previous\w*|former\w*|used to|earlier|old|back then|in the past)\b(?<!how old)"
    r"|以前|之前|曾经|昔",
}
_KIND_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KIND_REGEXES.items()}
_ENTITY = re.compile(r"(?<=[\w,] )[A-Z]\w+|\b(?i:my|our) \w+(?: \w+)?")
_THE_OWNER = re.compile(r"(?i)(?:\bthe |^)(?:owner|user)(['’]s)?\b(?! of\b)")
_PARTICLE = re.compile("[\u3040-\u309f的了是在有我你他她们这那哪个什么吗呢吧和与对也都就要想会能不很私何]")
_TO_ASSISTANT = re.compile(r"\b(?:did you|you (?:said|told|\w+ed))\b")


@dataclass(frozen=True)
class ParsedQuery:
    """The terms, speakers, dates and question kinds of a query."""

    text: str  # For embedding. Speaker names are replaced with "I", as the speakers would say it.
    terms: list[int]
    speakers: list[str]  # The speakers that it asks about, in order of mention.
    speakers_by_term: dict[int, str]
    date_ranges: list[DateRange]
    kinds: frozenset[str]
    entity_terms: frozenset[int]  # Terms that are capitalized like names, or follow "my" or "our".
    is_unspaced: bool  # The script has no spaces, so each word yields several terms.
    particle_terms: frozenset[int]  # The terms of such a script that contain grammatical particles.


async def parse_query(db: Sql, query: str, scopes_json: str, now: datetime) -> ParsedQuery:
    """Parse `query`, matching speaker names in `scopes_json` and resolving dates relative to `now`."""
    if len(query) > MAX_CHARACTERS:  # The request in a long message is usually at its start or end.
        query = f"{query[: MAX_CHARACTERS // 2]} {query[-MAX_CHARACTERS // 2 :]}"
    words = split_words(query)
    lowercase_query = query.lower().strip()
    rows = await db.fetch_all(
        """SELECT word, name FROM speakers
           WHERE scope IN (SELECT value FROM json_each(?)) AND word IN (SELECT value FROM json_each(?))""",
        scopes_json,
        json.dumps(words),
    )
    rows.sort(key=lambda row: words.index(row["word"]))
    speakers = list(dict.fromkeys(row["name"] for row in rows))
    kinds = frozenset(kind for kind, pattern in _KIND_PATTERNS.items() if pattern.search(lowercase_query))
    if not speakers and _TO_ASSISTANT.search(lowercase_query):
        speakers = [ASSISTANT]
    elif not speakers and "of self" in kinds:
        speakers = [OWNER]
    text = convert_to_first_person(query)
    for row in rows:
        name = re.escape(row["word"])
        text = re.sub(rf"(?i)\b{name}\b", "I", re.sub(rf"(?i)\b{name}['’]s?(?!\w)", "my", text))
    speakers_by_term = {hash_stem(row["word"]): row["name"] for row in rows}
    terms = [*dict.fromkeys(extract_terms(query))][:MAX_TERMS]
    entity_terms = frozenset(extract_terms(" ".join(_ENTITY.findall(query))))
    is_unspaced = 3 * sum(len(word) == 1 and word > "\u3040" for word in words) > len(words)
    particle_terms = frozenset(hash_stem(word) for word in words if _PARTICLE.search(word))
    return ParsedQuery(
        text,
        terms,
        speakers,
        speakers_by_term,
        parse_date_ranges(query, now),
        kinds,
        entity_terms,
        is_unspaced,
        particle_terms,
    )


def split_speaker_name(speaker: str) -> list[str]:
    """Return the words by which a query can refer to `speaker`. A role such as "user" has none."""
    words = split_words(speaker) if speaker.casefold() not in ROLES else []
    return [word for word in words if len(word) > 1 and word not in STOP_WORDS]


def convert_to_first_person(text: str) -> str:
    """Return `text` with "the owner" and "the user" replaced by "I" or "my".

    Facts say "the owner" where the owner says "I", and an embedding model treats those as different people.
    """
    return _THE_OWNER.sub(lambda match: "my" if match[1] else "I", text)
