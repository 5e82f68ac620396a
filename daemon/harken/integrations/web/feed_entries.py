"""Decide which entries of a feed are new. No single field identifies an entry, since feeds misuse each of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from harken.integrations.web.entry_signatures import Signature
from harken.integrations.web.text_edits import Edit, classify_edit

MIN_REPEAT_SECONDS = 6 * 3600  # An unchanged entry whose date advances by less was only regenerated.

# From the strongest evidence to the weakest: the fields that pair two entries if they are present, equal and unique.
_PAIRING_FIELDS = (
    ("guid",),
    ("link", "title", "date"),
    ("enclosure",),
    ("link",),
    ("title", "date"),
    ("link", "title"),
    ("title", "text"),
    ("path", "title"),
    ("path", "query", "text"),
    ("path", "query", "date"),
    ("text", "date"),
)
_SUBSTANTIAL_EDITS = (Edit.SUBSTITUTION, Edit.REPLACEMENT)


def _is_different(first: str, second: str) -> bool:
    """Return whether both fields are present and differ. A missing field is neither different nor equal."""
    return bool(first and second) and first != second


def _is_equal(first: str, second: str) -> bool:
    return bool(first) and first == second


def _has_new_location(new: Signature, old: Signature) -> bool:
    """Return whether the links differ in more than their hosts."""
    return _is_different(new.path, old.path) or _is_different(new.query, old.query)


@dataclass(frozen=True)
class _Pair:
    """A listed entry and a known entry that share a field. `is_new_entry` decides whether they are two entries."""

    new: Signature
    old: Signature
    was_absent: bool  # The previous poll did not list `old`.
    is_only_entry: bool

    @property
    def title_edit(self) -> Edit:
        if not _is_different(self.new.title, self.old.title):
            return Edit.NONE
        return classify_edit(self.old.title_excerpt, self.new.title_excerpt)

    @property
    def text_edit(self) -> Edit:
        if not _is_different(self.new.text, self.old.text):
            return Edit.NONE
        return classify_edit(self.old.text_excerpt, self.new.text_excerpt)

    def is_new_entry(self) -> bool:
        if _is_equal(self.new.guid, self.old.guid):
            return self._is_guid_reused()
        return self._is_republished() or self._is_other_resource() or self._is_link_reused()

    def _is_guid_reused(self) -> bool:
        """Return whether two entries share a guid. The content and one more field must both indicate that."""
        new = self.new
        old = self.old
        title_edit = self.title_edit
        text_edit = self.text_edit
        has_new_date = _is_different(new.date, old.date)
        has_same_date = _is_equal(new.date, old.date)
        has_same_text = _is_equal(new.text, old.text)
        if _has_new_location(new, old) or _is_different(new.enclosure, old.enclosure):
            if has_same_text or title_edit is Edit.NONE:
                return has_new_date and (text_edit is not Edit.NONE or title_edit in _SUBSTANTIAL_EDITS)
            if has_same_date:
                return title_edit in _SUBSTANTIAL_EDITS or text_edit in (Edit.REPLACEMENT, Edit.UNKNOWN)
            return title_edit is not Edit.CORRECTION or text_edit is not Edit.CORRECTION
        if has_same_date or has_same_text or (text_edit is Edit.CORRECTION and not has_new_date):
            return False
        if title_edit is Edit.UNKNOWN:
            return has_new_date and text_edit is Edit.UNKNOWN
        if title_edit in _SUBSTANTIAL_EDITS:
            return True
        # A feed with one entry can only publish by overwriting it.
        return has_new_date and text_edit is Edit.REPLACEMENT and (self.is_only_entry or title_edit is not Edit.NONE)

    def _is_republished(self) -> bool:
        """Return whether the entry has a new date that neither a correction nor a regenerated feed explains."""
        if not _is_different(self.new.date, self.old.date):
            return False
        edits = {self.title_edit, self.text_edit} - {Edit.NONE}
        if edits:
            is_correction = edits == {Edit.CORRECTION} or (edits == {Edit.UNKNOWN} and self.title_edit is Edit.NONE)
            return _is_different(self.new.guid, self.old.guid) or not is_correction
        if self.was_absent or _has_new_location(self.new, self.old):
            return True
        if not (self.new.timestamp and self.old.timestamp):
            return False
        return int(self.new.timestamp) - int(self.old.timestamp) >= MIN_REPEAT_SECONDS

    def _is_other_resource(self) -> bool:
        """Return whether the link leads to another page, and not to the same page at a new address."""
        new = self.new
        old = self.old
        if _is_equal(new.enclosure, old.enclosure) or not _is_different(new.link, old.link):
            return False
        if not _has_new_location(new, old):
            return self.text_edit is Edit.REPLACEMENT
        if _is_different(new.text, old.text) or self.title_edit not in (Edit.NONE, Edit.CORRECTION):
            return True
        return new.host == old.host and not _is_equal(new.date, old.date)

    def _is_link_reused(self) -> bool:
        """Return whether the content shows two entries that share a link, such as that of a status page."""
        title_edit = self.title_edit
        text_edit = self.text_edit
        has_same_date = _is_equal(self.new.date, self.old.date)
        has_new_guid = _is_different(self.new.guid, self.old.guid)
        if _is_equal(self.new.text, self.old.text):
            return has_new_guid and title_edit in _SUBSTANTIAL_EDITS
        if title_edit is Edit.NONE:
            return has_new_guid and not has_same_date and text_edit not in (Edit.NONE, Edit.CORRECTION)
        if has_same_date and not has_new_guid:
            return title_edit in _SUBSTANTIAL_EDITS and text_edit is Edit.REPLACEMENT
        return title_edit in _SUBSTANTIAL_EDITS or text_edit not in (Edit.NONE, Edit.CORRECTION)


def match_entries(current: Sequence[Signature], stored: Sequence[Signature], absent_count: int) -> dict[int, int]:
    """Return, for the index of each entry in `current` that is not new, its index in `stored`.

    The first `absent_count` entries of `stored` were not listed in the previous poll.
    """
    stored = _clear_recurring_entries(current, stored, absent_count)
    matches: dict[int, int] = {}
    _match_identical(current, stored, matches, lambda signature: (signature.guid, *signature.get_content_key()))
    _match_identical(current, stored, matches, Signature.get_content_key)
    cleared_fields = dict.fromkeys(_find_volatile_fields(current, stored[absent_count:]), "")
    # The previous poll comes first: absent entries that share a field would make that field ambiguous.
    for start_index, field_names in product((absent_count, 0), _PAIRING_FIELDS):
        stored_indexes = _index_unique_keys(stored[start_index:], field_names)
        claimed_indexes = set(matches.values())
        for key, index in _index_unique_keys(current, field_names).items():
            if key not in stored_indexes or index in matches:
                continue
            stored_index = start_index + stored_indexes[key]
            old = stored[stored_index]._replace(**cleared_fields)
            pair = _Pair(current[index], old, was_absent=stored_index < absent_count, is_only_entry=len(current) == 1)
            if stored_index not in claimed_indexes and not pair.is_new_entry():
                matches[index] = stored_index
    return matches


def _clear_recurring_entries(
    current: Sequence[Signature], stored: Sequence[Signature], absent_count: int
) -> Sequence[Signature]:
    """Return `stored` with empty signatures for the absent entries that a one-entry feed without dates may repeat.

    Such a feed shows a status. A return to an earlier status, under a new guid or by overwriting, is new.
    """
    if len(current) != 1 or current[0].date:
        return stored
    entry = current[0]
    previous = stored[absent_count:]
    is_overwritten = len(previous) == 1 and previous[0].link == entry.link
    absent = [
        Signature() if is_overwritten or _is_different(entry.guid, old.guid) else old for old in stored[:absent_count]
    ]
    return [*absent, *previous]


def _find_volatile_fields(current: Sequence[Signature], previous: Sequence[Signature]) -> list[str]:
    """Return the fields that changed in all entries, at least two, whose content stayed. They are no evidence."""
    previous_contents = _index_unique_contents(previous)
    contents = _index_unique_contents(current)
    pairs = [(contents[key], previous_contents[key]) for key in contents.keys() & previous_contents.keys()]
    if len(pairs) < 2:
        return []
    return [
        name
        for name in ("guid", "path", "query", "enclosure", "date")
        if all(_is_different(getattr(new, name), getattr(old, name)) for new, old in pairs)
    ]


def _index_unique_contents(signatures: Sequence[Signature]) -> dict[tuple[str, str], Signature]:
    counts = Counter((signature.title, signature.text) for signature in signatures)
    contents = {(signature.title, signature.text): signature for signature in signatures}
    return {key: signature for key, signature in contents.items() if any(key) and counts[key] == 1}


def _match_identical(
    current: Sequence[Signature],
    stored: Sequence[Signature],
    matches: dict[int, int],
    get_key: Callable[[Signature], tuple[str, ...]],
) -> None:
    claimed_indexes = set(matches.values())
    candidates = defaultdict(list)
    for index, signature in enumerate(stored):
        if index not in claimed_indexes:
            candidates[get_key(signature)].append(index)
    for index, signature in enumerate(current):
        key = get_key(signature)
        if index not in matches and candidates[key] and (any(key) or not signature.guid):
            matches[index] = candidates[key].pop()


def _index_unique_keys(signatures: Sequence[Signature], field_names: tuple[str, ...]) -> dict[tuple[str, ...], int]:
    keys = [tuple(getattr(signature, name) for name in field_names) for signature in signatures]
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if all(key) and counts[key] == 1}
