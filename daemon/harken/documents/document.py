"""The result of reading a document, and the markers that all readers share."""

from collections.abc import Iterable
from dataclasses import dataclass, field

SUPPORTED_FORMATS = "Text, HTML, PDF, .docx, .xlsx, .xls, .pptx, .odt, .ods and .odp can be read."

PAGE_NUMBER_MARKER = "[page number]"  # The stored value of that field is right for at most one page.


@dataclass
class Document:
    """The extracted text of a document, and notes on how it differs from the original."""

    text: str = ""
    omissions: list[str] = field(default_factory=list)  # Sentences about content that is missing from `text`.
    notes: list[str] = field(default_factory=list)  # Sentences about how `text` differs from the original.
    guessed_encoding: str | None = None
    is_html: bool = False
    has_pictures: bool = False

    def mark_picture(self, description: str | None = None) -> str:
        """Record a picture, whose content is not read, and return its marker."""
        self.has_pictures = True
        return format_marker("Picture", description)

    def add_omission(self, sentence: str) -> None:
        """Append `sentence` to `omissions`, unless it is already there."""
        if sentence not in self.omissions:
            self.omissions.append(sentence)

    def add_note(self, sentence: str) -> None:
        """Append `sentence` to `notes`, unless it is already there."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def format_notes(self) -> list[str]:
        """Return one bracketed line for each omission and note, and for a guessed encoding."""
        lines = [f"[Partial: {omission}]" for omission in self.omissions]
        lines += [f"[{note}]" for note in self.notes]
        if self.guessed_encoding:
            lines.append(f"[The encoding was guessed as {self.guessed_encoding}, so non-ASCII text may be wrong.]")
        return lines


def format_marker(label: str, text: str | None = None) -> str:
    """Return `[label: text]`, or `[label]` if `text` is blank."""
    content = (text or "").strip()
    return f"[{label}: {content}]" if content else f"[{label}]"


def format_authored_marker(label: str, author: str | None, text: str) -> str:
    """Return `[label by author: text]`, omitting `author` or `text` if it is blank."""
    name = (author or "").strip()
    return format_marker(f"{label} by {name}" if name else label, text)


def format_table_row(cells: Iterable[Iterable[str]]) -> str:
    """Return `cells`, each given as its lines, on one line. Return an empty string if all are blank."""
    texts = [" / ".join(filter(str.strip, "\n".join(lines).splitlines())).replace("|", "\\|") for lines in cells]
    return " | ".join(texts) if any(texts) else ""
