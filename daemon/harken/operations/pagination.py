"""Split a long result into pages that fit the context window."""


def paginate_text(text: str, offset: int, page_size: int) -> str:
    """Return `page_size` characters of `text` from `offset`, followed by a note with the next offset if more remain."""
    if offset + page_size >= len(text):
        return text[offset:]
    end = offset + page_size
    return f"{text[offset:end]}\n[Partial: {len(text):,} characters in all. Go on with offset={end}.]"
