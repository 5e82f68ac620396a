"""Annotated types that validate and normalize the values of settings."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
)

from harken.common.file_names import match_configured_path
from harken.common.schedule import normalize_zone_name
from harken.common.time_parser.literals import parse_seconds
from harken.common.validation import as_list


def _validate_absolute_path(path: Path) -> Path:
    """Return `path` with variables and `~` expanded, spelled as on disk. Raise ValueError if it is relative."""
    path = Path(os.path.expanduser(os.path.expandvars(path)))
    if not path.is_absolute():
        raise ValueError(f"{str(path)!r} must start with / or ~")
    return match_configured_path(path)


def _validate_url(text: str) -> str:
    if not text.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return text


def _validate_scope(text: str) -> str:
    if not re.fullmatch(r"user|(workspace|project|skill):\S.*", text):
        raise ValueError(f"{text!r} is not user, project:NAME, workspace:NAME or skill:NAME")
    return text


Scope = Annotated[str, AfterValidator(_validate_scope)]
Duration = Annotated[float, BeforeValidator(parse_seconds), PlainSerializer(lambda value: f"{value:f}s")]
Zone = Annotated[str, AfterValidator(normalize_zone_name)]
Url = Annotated[str, AfterValidator(_validate_url)]
AbsolutePath = Annotated[Path, AfterValidator(_validate_absolute_path)]
Directories = Annotated[tuple[AbsolutePath, ...], BeforeValidator(as_list)]
Port = Annotated[int, Field(ge=1, le=65535)]
