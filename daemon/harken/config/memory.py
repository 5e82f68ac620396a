"""The settings of memory."""

from pydantic import Field

from harken.common.validation import Table
from harken.config.field_types import Duration


class MemorySettings(Table):
    """The [memory] table."""

    embedding: str = "Xenova/all-MiniLM-L6-v2"
    tokens: int = Field(400, ge=0)  # The budget for recalled memories in a prompt.
    consolidate: bool = True
    quiet: Duration = 600  # The idle time after which a thread is consolidated.
    model: str | None = None  # The NAME of the [models.NAME] that consolidates instead of [model].

    @property
    def embedding_model(self) -> str | None:
        """The name of the embedding model, or None if `embedding` disables it."""
        return None if self.embedding.lower() in ("", "none", "off") else self.embedding
