"""A YAML loader for front matter that people type, without the rules of YAML that would silently change its meaning."""

import re

import yaml

from harken.common.validation import normalize_key

# Their values are text, even where YAML would read 0042 as 34, 12:30 as 750 or `no` as false.
_TEXT_KEYS = frozenset(
    {
        "account",
        "cron",
        "files",
        "folder",
        "from",
        "ignore",
        "means",
        "name",
        "say",
        "subject",
        "tell_if",
        "title",
        "to",
    }
)
_CALL_KEYS = frozenset({"before", "after", "steps"})  # The arguments of calls keep YAML's ordinary types.
_TYPOGRAPHIC_QUOTES = re.compile(r"[“„]([^“”„]*)[”“]|‘([^‘’]*)’")
_OCTAL_OR_SEXAGESIMAL = re.compile(r"[-+]?(?:0\d+|\d+(?::\d\d?)+)")
_TEXT_AFTER_HASH = re.compile(r" #[^\s#]")


class AmbiguousYamlError(Exception):
    """The front matter is valid YAML, but probably does not say what its author meant."""

    def __init__(self, node: yaml.Node, reason: str) -> None:
        super().__init__(reason)
        self.line_number = node.start_mark.line + 1


class NoAliasLoader(yaml.SafeLoader):
    """A safe loader that rejects aliases, since a few lines of them can expand to gigabytes."""

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="quote a value that starts with *", problem_mark=self.get_mark())
        return super().compose_node(parent, index)


class FrontMatterLoader(NoAliasLoader):
    """Loads text keys under `metadata.harken` as strings, and raises AmbiguousYamlError for ambiguous settings."""

    def construct_document(self, node: yaml.Node) -> object:
        for metadata in _find_values(node, "metadata"):
            for settings in _find_values(metadata, "harken"):
                _check_unique_keys(node, only_key="metadata")
                _check_unique_keys(metadata, only_key="harken")
                _normalize_settings(settings)
        return super().construct_document(node)


def _find_values(node: yaml.Node, key: str) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return [value for key_node, value in pairs if normalize_key(key_node.value) == key]


def _check_unique_keys(node: yaml.Node, only_key: str | None = None) -> None:
    """Raise AmbiguousYamlError for a repeated key of the mapping `node`, of which YAML keeps only the last."""
    keys = set()
    for key_node, _ in node.value:
        key = normalize_key(key_node.value)
        if key in keys and only_key in (None, key):
            raise AmbiguousYamlError(key_node, f"`{key}` is given twice. Give it once, with a list for several values.")
        keys.add(key)


def _normalize_settings(node: yaml.Node, key: str = "", *, is_in_call: bool = False) -> None:
    """Check the settings below `node`, the value of `key`, and make the values of text keys strings."""
    if isinstance(node, yaml.MappingNode):
        _check_unique_keys(node)
        for key_node, value in node.value:
            child_key = normalize_key(key_node.value)
            _normalize_settings(value, child_key, is_in_call=is_in_call or child_key in _CALL_KEYS)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _normalize_settings(item, key, is_in_call=is_in_call)
    elif isinstance(node, yaml.ScalarNode) and (is_in_call or key in _TEXT_KEYS) and not node.style and node.value:
        if _TEXT_AFTER_HASH.match(node.end_mark.buffer or "", node.end_mark.pointer or 0):
            reason = f"the # in `{key}` starts a comment. Put the value in quotes, or a space after the #."
            raise AmbiguousYamlError(node, reason)
        is_text_key = not is_in_call and node.tag != "tag:yaml.org,2002:null"
        if is_text_key or _OCTAL_OR_SEXAGESIMAL.fullmatch(node.value):
            node.tag = "tag:yaml.org,2002:str"
        if quoted := _TYPOGRAPHIC_QUOTES.fullmatch(node.value):
            node.value = quoted[1] or quoted[2] or ""
