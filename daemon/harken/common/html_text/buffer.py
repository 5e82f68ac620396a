"""Collect text, and collapse the white space between its chunks."""

from collections.abc import Callable


class TextBuffer:
    """Collects text. A separator is written only once text follows it, so empty elements add nothing."""

    def __init__(self) -> None:
        self.chunks: list[str] = []  # separators at even indexes, text at odd indexes
        self._newline_count = 0
        self._has_space = False

    def write(self, text: str) -> None:
        """Append `text` after the pending newlines or space. Do nothing if `text` is empty."""
        if not text:
            return
        separator = " " if self._has_space else ""
        if self._newline_count:
            separator = "\n" * self._newline_count
        self.chunks += [separator, text]
        self._newline_count = 0
        self._has_space = False

    def write_collapsed(self, text: str) -> None:
        """Append `text` with each run of whitespace collapsed to one space."""
        if text[:1].isspace():
            self.add_space()
        self.write(" ".join(text.split()))
        if text[-1:].isspace():
            self.add_space()

    def write_preformatted(self, text: str) -> None:
        """Append `text` with its spaces and line breaks, keeping at most one consecutive blank line."""
        for index, line in enumerate(text.replace("\xa0", " ").split("\n")):
            if index:
                self.add_line_break()
            self.write(line)

    def add_space(self) -> None:
        """Separate the next text by a space, unless a newline is pending."""
        self._has_space = True

    def add_line_break(self) -> None:
        """Add one pending newline, up to a total of two."""
        self._newline_count = min(self._newline_count + 1, 2)

    def require_newlines(self, newline_count: int) -> None:
        """Separate the next text by at least `newline_count` newlines."""
        self._newline_count = max(self._newline_count, newline_count)

    def rewrite_from(self, index: int, transform: Callable[[str], str]) -> None:
        """Apply `transform` to the text that was written since `chunks` had the length `index`."""
        if len(self.chunks) > index:
            self.chunks[index + 1 :] = [transform("".join(self.chunks[index + 1 :]))]

    def get_text(self) -> str:
        """Return the text written so far, without the leading separator and trailing whitespace."""
        return "".join(self.chunks[1:]).rstrip()
