"""The settings of web search and of the browser."""

from typing import Literal, Self

from pydantic import model_validator

from harken.common.validation import Table
from harken.config.field_types import AbsolutePath, Url


class SearchSettings(Table):
    """The [search] table."""

    engine: Literal["searxng", "brave"]
    url: Url | None = None

    @model_validator(mode="after")
    def _validate_url(self) -> Self:
        if self.engine == "searxng" and not self.url:
            raise ValueError("searxng needs the `url` of an instance")
        return self


class BrowserSettings(Table):
    """The [browser] table."""

    path: AbsolutePath | None = None  # None selects Chromium or Chrome on PATH.
