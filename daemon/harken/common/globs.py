"""File globs, as written in skills, rules and grants."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from harken.common.file_names import match_configured_path, normalize_name

if TYPE_CHECKING:  # It is imported on first use, since a resident that watches no files does not need it.
    from wcmatch.glob import WcMatcher


def _has_wildcard(component: str) -> bool:
    from wcmatch import glob

    return glob.is_magic(component, flags=glob.BRACE)


def _compile_patterns(patterns: list[str], *, include_hidden: bool) -> WcMatcher[str]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.IGNORECASE
    return glob.compile(patterns, flags=flags | glob.DOTGLOB if include_hidden else flags)


class Glob:
    """A resolved `root` directory and a case-insensitive `pattern` relative to it.

    `text` may contain `~` and environment variables. A directory with no pattern matches the files directly in it.
    Raise ValueError if `text` is not an absolute path.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        path = Path(os.path.expanduser(os.path.expandvars(text.strip())))
        if not path.is_absolute():
            raise ValueError(f"{text!r} must start with / or ~")
        path = match_configured_path(path, directories_only=True)
        root = Path(path.anchor)
        for component in path.parts[1:]:
            if _has_wildcard(component) and not os.path.isdir(root / component):
                break
            root /= component
        if root == path and not (text.strip().endswith("/") or os.path.isdir(path)):
            root = path.parent
        self.root = Path(os.path.realpath(root))
        self._prefix = os.path.join(self.root, "")
        self.pattern = "*" if root == path else str(path.relative_to(root))

    @cached_property
    def _matcher(self) -> WcMatcher[str]:
        return _compile_patterns([normalize_name(self.pattern)], include_hidden=False)

    @cached_property
    def _subtree_matcher(self) -> WcMatcher[str]:
        pattern = normalize_name(self.pattern)
        return _compile_patterns([pattern, f"{pattern}/**"], include_hidden=True)

    @property
    def is_recursive(self) -> bool:
        """Whether the pattern can match a path in a subdirectory of `root`."""
        return "/" in self.pattern or "**" in self.pattern

    def matches(self, path: str) -> bool:
        """Return whether the resolved `path` matches. A wildcard does not match a name that starts with a dot."""
        return path.startswith(self._prefix) and self._matcher.match(normalize_name(path[len(self._prefix) :]))

    def encloses(self, path: str) -> bool:
        """Return whether the resolved `path` or one of its parent directories matches, including hidden names."""
        return path.startswith(self._prefix) and self._subtree_matcher.match(normalize_name(path[len(self._prefix) :]))

    def encloses_lookalike(self, path: str) -> bool:
        """Like `encloses`, but also true in any directory whose path looks like the root."""
        prefix = normalize_name(self._prefix)
        normalized_path = normalize_name(path)
        return normalized_path.startswith(prefix) and self._subtree_matcher.match(normalized_path[len(prefix) :])

    def __str__(self) -> str:
        return str(self.root / self.pattern)
