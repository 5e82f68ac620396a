"""The gaps of a file search, which its result reports so that "no match" is not misread."""

from dataclasses import dataclass, field

from harken.common.file_names import format_name
from harken.common.home import abbreviate_path
from harken.common.text import format_count, truncate_line
from harken.documents import Document

MAX_NAMED_FILES = 5  # In each note.


@dataclass
class SearchCoverage:
    """What one search skipped, could not read, or read only partially."""

    stop_reason: str = ""  # The limit that ended the search, such as "30 s".
    has_withheld_files: bool = False  # These are neither named nor counted.
    hidden_paths: set[str] = field(default_factory=set)
    link_paths: set[str] = field(default_factory=set)
    binary_count: int = 0
    illustrated_count: int = 0  # Documents with pictures.
    # Each maps a path to its reason.
    unreadable_files: dict[str, str] = field(default_factory=dict)
    partial_files: dict[str, str] = field(default_factory=dict)
    guessed_files: dict[str, str] = field(default_factory=dict)

    @property
    def has_file_names(self) -> bool:
        """Whether the notes name a file, which makes them untrusted text."""
        return bool(self.unreadable_files or self.partial_files or self.guessed_files)

    def add_unreadable(self, path: str, reason: str) -> None:
        """Record that `path` could not be read, for `reason`."""
        self.unreadable_files[path] = reason

    def add_unmatched(self, path: str, document: Document) -> None:
        """Record `path` if a match could be in what `document` lacks or may have decoded wrongly."""
        if document.has_pictures:
            self.illustrated_count += 1
        if document.omissions:
            self.partial_files[path] = " ".join(document.omissions)
        if document.guessed_encoding:
            self.guessed_files[path] = document.guessed_encoding

    def format_notes(self) -> list[str]:
        """Return one bracketed note for each kind of gap."""
        notes = []
        if self.stop_reason:
            notes.append(f"[Partial: the search stopped after {self.stop_reason}. Give a `path` to narrow it.]")
        for template, reasons in (
            ("The content of {} could not be read", self.unreadable_files),
            ("Partial: only part of {} was searched", self.partial_files),
            ("The encoding of {} was guessed, so non-ASCII words may be missed", self.guessed_files),
        ):
            if reasons:
                notes.append(f"[{template.format(format_count(len(reasons), 'file'))}: {_format_files(reasons)}]")
        if self.binary_count:
            notes.append(
                f"[Searched by name only: {format_count(self.binary_count, 'media, archive or binary file')}.]"
            )
        skipped = []
        if self.illustrated_count:
            skipped.append(f"the pictures in {format_count(self.illustrated_count, 'document')}")
        if self.hidden_paths:
            skipped.append(format_count(len(self.hidden_paths), "hidden or generated item"))
        if self.link_paths:
            skipped.append(format_count(len(self.link_paths), "symbolic link"))
        if self.has_withheld_files:
            skipped.append("credentials and what the owner's rules withhold")
        if skipped:
            notes.append(f"[Not searched: {'; '.join(skipped)}.]")
        return notes


def _format_files(reasons: dict[str, str]) -> str:
    named_files = list(reasons.items())[:MAX_NAMED_FILES]
    entries = [
        f"{format_name(abbreviate_path(path))} ({truncate_line(reason).rstrip('.')})" for path, reason in named_files
    ]
    if len(reasons) > MAX_NAMED_FILES:
        entries.append(f"and {len(reasons) - MAX_NAMED_FILES:,} more")
    return "; ".join(entries)
