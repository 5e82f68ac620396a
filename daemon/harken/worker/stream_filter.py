"""Keep composed links out of the text that a tainted run streams to the terminal and the dashboard."""

import re

from harken.common import urls
from harken.common.run_events import EventCallback, OperationFinished, ProgressEvent, ResponseDelayed, TextDelta
from harken.store import source_links
from harken.store.journal import Journal

_COMPLETE_WORD = re.compile(r"\S*+\s+")


class StreamFilter:
    """An `EventCallback` that forwards a tainted run's text word by word, and buffers it from its first link on."""

    def __init__(self, journal: Journal, emit: EventCallback) -> None:
        self._journal = journal
        self._emit = emit
        self._buffer = ""
        self._has_link = False

    def __call__(self, event: ProgressEvent) -> None:
        if isinstance(event, TextDelta) and self._journal.taint:
            self._buffer += event.text
            self._emit_safe_words()
            return
        if isinstance(event, OperationFinished):
            self._emit_text(urls.defang_links(self._take_buffer()))
        elif not isinstance(event, TextDelta | ResponseDelayed):  # The text so far no longer applies.
            self._take_buffer()
        self._emit(event)

    async def flush(self) -> None:
        """Emit the buffered text, with its composed links defanged."""
        if text := self._take_buffer():
            self._emit_text(
                await source_links.defang_composed_links(self._journal.db, self._journal.run.thread_id, text)
            )

    def _emit_safe_words(self) -> None:
        end = 0
        while not self._has_link and (word := _COMPLETE_WORD.match(self._buffer, end)):
            self._has_link = urls.defang_links(word[0]) != word[0]
            if not self._has_link:
                end = word.end()
        self._emit_text(self._buffer[:end])
        self._buffer = self._buffer[end:]

    def _take_buffer(self) -> str:
        text = self._buffer
        self._buffer = ""
        self._has_link = False
        return text

    def _emit_text(self, text: str) -> None:
        if text:
            self._emit(TextDelta(self._journal.run.id, text))
