"""Detection of an existing note that a new file would duplicate."""

import os
import re
from contextlib import suppress
from pathlib import Path

from harken.common.home import abbreviate_path
from harken.operations import path_policy
from harken.operations.operation import Context
from harken.operations.similar_items import SimilarItemError, is_item_reported
from harken.store.result_details import SimilarItem

_NOTE_SUFFIXES = (".md", ".txt", ".markdown", ".org")
_STOP_WORDS = frozenset({"a", "the", "my", "of", "for", "new", "updated", "copy", "note", "list"})


def _extract_subject(name: str) -> list[str]:
    """Return the sorted keywords of the file name `name`, then its numbers in order, so that dated notes differ.

    Return [] if the suffix is not that of a note.
    """
    stem, suffix = os.path.splitext(name.casefold())
    if suffix not in _NOTE_SUFFIXES:
        return []
    keywords = {word.removesuffix("s") for word in re.findall(r"[^\W\d_]+", stem)} - _STOP_WORDS
    return [*sorted(keywords), *re.findall(r"\d+", stem)]


def check_duplicate_note(context: Context, path: Path) -> None:
    """Raise SimilarItemError if the new file `path` has a sibling note on the same subject, once per thread."""
    subject = _extract_subject(path.name)
    if (
        not subject
        or os.path.lexists(path)
        or path.is_relative_to(context.work_directory)
        or not path_policy.is_readable(context, path)
    ):
        return
    with suppress(OSError):
        for name in sorted(name for name in os.listdir(path.parent) if _extract_subject(name) == subject)[:1]:
            note = SimilarItem(abbreviate_path(path.with_name(name)))
            if not is_item_reported(context.journal, note, include_previous_runs=True):
                raise SimilarItemError(
                    note,
                    f"There is a note on this already: {note.name}.",
                    "Add to it with edit_file. If a second file is wanted, call write_file again.",
                )
