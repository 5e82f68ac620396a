"""Searching the readable directories by name and content. It reveals only what `read_file` reads without approval."""

import asyncio
import os
import re
import stat
import time
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import Field

from harken import documents
from harken.common import directories
from harken.common.errors import HarkenError, describe_error
from harken.common.file_names import format_name, normalize_name
from harken.common.home import abbreviate_path
from harken.common.text import sanitize_text
from harken.common.text_decoding import BinaryContentError
from harken.documents.extraction import TIME_LIMIT_SECONDS
from harken.integrations.files.operations.read import assess_read, format_file_row
from harken.integrations.files.search_coverage import SearchCoverage
from harken.operations import path_policy
from harken.operations.access_rules import is_withheld
from harken.operations.atomic_io import read_bytes
from harken.operations.operation import Action, Context, Result, Risk, operation
from harken.processes.isolated_call import ParserProcess
from harken.security import protected_paths
from harken.store.result_details import FileMatch
from harken.store.step_types import ResultCode

SEARCH_TIMEOUT_SECONDS = 30  # For the entire search.
DOCUMENT_TIMEOUT_SECONDS = TIME_LIMIT_SECONDS + 5  # A slow reader stops by itself first, and returns what it has.
_GENERATED_DIRECTORIES = ("node_modules", "__pycache__")
# These files are not opened, because they can be numerous and large.
_MEDIA_FILE_PATTERN = re.compile(
    r".*\.(jpe?g|png|gif|heic|webp|tiff?|mp[34]|m4[av]|mov|mkv|avi|wav|flac|zip|gz|iso|dmg)", re.I
)

FileEntry = tuple[str, os.stat_result]


async def _assess_search_files(context: Context, path: str, **_: object) -> Action:
    if not path.strip():
        return Action(Risk.READ, "Search the readable folders")
    action = await assess_read(context, path)
    if action.risk is Risk.SENSITIVE:
        raise HarkenError(
            f"{abbreviate_path(action.paths[0])} is not searched: {path_policy.OUTSIDE_ROOTS_REASON}.",
            "Use list_files and read_file.",
        )
    return Action(
        action.risk, f"Search {abbreviate_path(action.paths[0])}", targets=action.targets, reason=action.reason
    )


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", normalize_name(text)).casefold()


def _can_disclose(context: Context, path: Path) -> bool:
    return path_policy.is_readable(context, path) and not path_policy.find_forbidden_reason(context, path)


def _walk_files(context: Context, root: Path, coverage: SearchCoverage) -> Iterator[FileEntry]:
    """Yield the path and status of each searchable regular file under `root`, and record the rest in `coverage`."""
    protected_locations = {str(location).casefold() for location in path_policy.list_protected_paths(context)}

    def is_searchable(directory: str, name: str) -> bool:
        path = os.path.join(directory, name)
        if (
            protected_paths.is_secret_name(name)
            or path.casefold() in protected_locations
            or is_withheld(context, Path(path), "read_file")
        ):
            coverage.has_withheld_files = True
            return False
        if name.startswith(".") or name in _GENERATED_DIRECTORIES:
            coverage.hidden_paths.add(path)
            return False
        if os.path.islink(path):
            coverage.link_paths.add(path)
            return False
        return True

    def record_error(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) and _can_disclose(context, Path(error.filename)):
            coverage.add_unreadable(error.filename, describe_error(error))

    for directory, subdirectories, names in os.walk(root, onerror=record_error):
        subdirectories[:] = [name for name in subdirectories if is_searchable(directory, name)]
        for path in (os.path.join(directory, name) for name in names if is_searchable(directory, name)):
            with suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    yield path, status


def _list_files_newest_first(
    context: Context, roots: list[Path], deadline: float, coverage: SearchCoverage
) -> list[FileEntry]:
    """Return the searchable files under `roots`, and record in `coverage` what was skipped."""
    statuses: dict[str, os.stat_result] = {}
    searched_roots = [root for root in dict.fromkeys(roots) if _can_disclose(context, root)]
    for path, status in (entry for root in searched_roots for entry in _walk_files(context, root, coverage)):
        statuses[path] = status
        if len(statuses) >= directories.MAX_ENTRY_COUNT:
            coverage.stop_reason = f"{directories.MAX_ENTRY_COUNT:,} files"
        elif time.monotonic() > deadline:
            coverage.stop_reason = f"{SEARCH_TIMEOUT_SECONDS} s"
        if coverage.stop_reason:
            break
    return sorted(statuses.items(), key=lambda entry: -entry[1].st_mtime)


def _find_passage(text: str, keywords: list[str]) -> str | None:
    """Return the excerpt of `text` around the first of `keywords`, or None unless `text` contains all of them."""
    normalized_text = _normalize_text(text)
    if not all(keyword in normalized_text for keyword in keywords):
        return None
    text = sanitize_text(text)  # Without redaction, queries could guess a secret one character at a time.
    if not all(keyword in _normalize_text(text) for keyword in keywords):
        return None
    line = next(line for line in text.split("\n") if keywords[0] in _normalize_text(line))
    position = _normalize_text(line).find(keywords[0])
    return " ".join(line[max(0, position - 80) : position + 160].split())


async def _search_content(
    context: Context, file_path: str, keywords: list[str], parser_process: ParserProcess, coverage: SearchCoverage
) -> str | None:
    """Return the passage of `file_path` that matches `keywords`, or None. Record in `coverage` what was skipped."""
    if _MEDIA_FILE_PATTERN.fullmatch(file_path):
        coverage.binary_count += 1
        return None
    try:
        content = await asyncio.to_thread(read_bytes, Path(file_path))
        document = await documents.read_document(content, parser_process, name=os.path.basename(file_path))
    except BinaryContentError:
        coverage.binary_count += 1
        return None
    except HarkenError as error:
        if _can_disclose(context, Path(file_path)):
            coverage.add_unreadable(file_path, error.cause)
        return None
    passage = await asyncio.to_thread(_find_passage, document.text, keywords)
    if passage is None and "-\n" in document.text:  # A word may be hyphenated at the end of a line.
        unwrapped_text = f"{document.text.replace('-\n', '')}\n{document.text.replace('-\n', '-')}"
        passage = await asyncio.to_thread(_find_passage, unwrapped_text, keywords)
    if passage is not None and document.guessed_encoding:
        return f"{passage} [encoding guessed as {document.guessed_encoding}]"
    if passage is None and _can_disclose(context, Path(file_path)):
        coverage.add_unmatched(file_path, document)
    return passage


@operation(
    _assess_search_files,
    name="search_files",
    capability="file_search",
    effect="read",
    scope="local",
    timeout=SEARCH_TIMEOUT_SECONDS + 60,
)
async def search_files(
    context: Context,
    query: Annotated[str, Field(max_length=500)],
    path: str = "",
    limit: Annotated[int, Field(ge=1, le=200)] = 20,
) -> Result:
    """Find files and documents by words in their name or content, or by a pattern such as *.pdf. `path` is a folder."""
    terms = _normalize_text(query).replace('"', " ").split()
    patterns = [term for term in terms if "*" in term]
    keywords = [term for term in terms if "*" not in term]
    if not terms:
        raise HarkenError("There is nothing to search for.", "Give words, or a pattern such as *.pdf.")
    if context.action.targets:
        search_directories = path_policy.list_merged_directories(context, context.action.paths[0])
        if not search_directories[-1].is_dir():
            raise HarkenError(f"{abbreviate_path(search_directories[-1])} is not a folder.", "Check the path.")
    else:
        search_directories = [*context.config.files.read, *context.config.files.write, context.home.files]
    roots = [Path(os.path.realpath(directory)) for directory in search_directories]
    deadline = time.monotonic() + SEARCH_TIMEOUT_SECONDS
    coverage = SearchCoverage()
    files = await asyncio.to_thread(_list_files_newest_first, context, roots, deadline, coverage)
    root_prefixes = [f"{root}/" for root in sorted(roots)]

    def list_content_keywords(file_path: str) -> list[str] | None:
        """Return the keywords that are not in the file's relative path, or None if no pattern matches its name."""
        name = _normalize_text(
            next(file_path.removeprefix(root) for root in [*root_prefixes, ""] if file_path.startswith(root))
        )
        matches_pattern = not patterns or any(fnmatchcase(os.path.basename(name), pattern) for pattern in patterns)
        return [keyword for keyword in keywords if keyword not in name] if matches_pattern else None

    candidates = await asyncio.to_thread(
        lambda: [(file_path, status, list_content_keywords(file_path)) for file_path, status in files]
    )
    lines: list[str] = []
    matched_paths: list[str] = []
    async with ParserProcess(DOCUMENT_TIMEOUT_SECONDS) as parser_process:
        for file_path, status, content_keywords in sorted(candidates, key=lambda candidate: bool(candidate[2])):
            if content_keywords is None:
                continue
            if len(lines) > limit:
                break
            if content_keywords and time.monotonic() > deadline:
                coverage.stop_reason = f"{SEARCH_TIMEOUT_SECONDS} s"
                break
            passage = (
                await _search_content(context, file_path, content_keywords, parser_process, coverage)
                if content_keywords
                else ""
            )
            if passage is not None and _can_disclose(context, Path(file_path)):
                matched_paths.append(abbreviate_path(file_path))
                description = format_file_row(context, abbreviate_path(file_path), status)
                lines.append(f"{description}\n    {passage}" if passage else description)
    notes = coverage.format_notes()
    if len(lines) > limit:
        notes.insert(0, f"[Partial: more than {limit} files match. Add words, or raise `limit`.]")
    text = "\n".join([*(lines[:limit] or ["No file matches."]), *notes])
    has_file_names = bool(lines) or coverage.has_file_names
    is_first_path_verbatim = bool(matched_paths) and format_name(matched_paths[0]) == matched_paths[0]
    return Result(
        text,
        outside="the files that a search found" if has_file_names else None,
        echo=True,
        code=None if lines else ResultCode.NO_MATCHES,
        details=FileMatch(matched_paths[0]) if is_first_path_verbatim else None,
    )
