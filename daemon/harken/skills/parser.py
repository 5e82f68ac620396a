"""Parse a SKILL.md, tolerating the irregular front matter of hand-written files."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, ValidationError

from harken.common.errors import HarkenError
from harken.common.redaction import redact_json
from harken.common.text import sanitize_text, truncate_line
from harken.common.validation import as_list, describe_validation_error, normalize_key
from harken.skills import requirements
from harken.skills.hooks import ANSWER_PLACEHOLDER, PLACEHOLDER, Check, FixedCalls
from harken.skills.skill import RunOptions, Skill
from harken.skills.triage import Triage
from harken.skills.wake_rules import WakeRule
from harken.skills.workflow import Review, Workflow
from harken.skills.yaml_loader import AmbiguousYamlError, FrontMatterLoader, NoAliasLoader

MAX_FILE_BYTES = 1 << 20
MAX_FRONT_MATTER_CHARACTERS = 64 << 10

_FENCED = re.compile(
    r"\s*(?:---+[ \t]*\n(?=---+[ \t]*\n[\w-]+:))?---+[ \t]*\n(.*?)^(?:---+|\.\.\.)[ \t]*$", re.S | re.M
)
# Front matter that follows a title, a comment, a code fence or the headers of an upload.
_PRECEDED = re.compile(r"(?:[^\n]*\n){1,12}?---+[ \t]*\n((?:name|description):.*?)^---+[ \t]*$", re.S | re.M | re.I)
# Front matter without a closing line ends at the first line that is not a key or a continuation.
_UNCLOSED = re.compile(r"\s*---+[ \t]*\n((?:[\w-]+:.*\n|[ \t-].*\n)+)(?=\n+[^\s-])")
_NAME_OR_DESCRIPTION = re.compile(r"^(name|description)[ \t]*:(.*(?:\n[ \t]+.*)*)", re.M | re.I)
_BEHAVIOR_KEY = re.compile(r"(harken|wake|requires|allowed.tools|invocation|invocable)[\"']?\s*:", re.I)
_PROSE = re.compile(r"\n\n(?![\w .-]{1,40}:)[\w*`]")
_BASE_DIRECTORY_PLACEHOLDER = re.compile(r"\$?\{(?:baseDir|CLAUDE_SKILL_DIR)\}")
_VENDORS = ("harken", "openclaw", "clawdbot", "clawdis", "moltbot", "nanobot", "hermes")
_UNOPENED = re.compile(r"\s*((?:name|description):.*?)^---+[ \t]*$", re.S | re.M | re.I)
# Values that people leave unquoted although YAML gives their `: `, `*`, `{` or `#` a meaning.
_FREE_TEXT = re.compile(
    r"^([ \t]*(?:- +)?(?:description|means|say|cron|by|subject|from|to|files)[ \t]*:[ \t]+)([^\s\"'|>].*?)[ \t]*$",
    re.M | re.I,
)


class SkillParseError(HarkenError):
    """A skill file is invalid. The message starts with the line number."""

    def __init__(self, line_number: int, reason: str) -> None:
        super().__init__(f"line {line_number}: {reason}")


class _Settings(RunOptions):
    wake: Annotated[tuple[WakeRule, ...], BeforeValidator(as_list)] = ()
    say: str | None = None
    triage: Triage | None = None
    check: Check | None = None
    before: FixedCalls = ()
    after: FixedCalls = ()
    steps: Workflow = ()
    review: Review = Field(default_factory=Review)
    requires: dict[str, Any] | None = None
    os: Any = None


def get_default_name(path: Path) -> str:
    """Return the name of a skill at `path` that declares none: its directory's name, or a standalone file's stem."""
    return path.parent.name if path.name.lower() == "skill.md" else path.stem


def read_skill(path: Path) -> Skill:
    """Read and parse the skill file at `path`. Raise SkillParseError if it is invalid."""
    return parse_skill(read_skill_text(path), path, path.stat().st_ctime)


def read_skill_text(path: Path) -> str:
    """Return the text at `path` without a BOM. Raise SkillParseError if it exceeds MAX_FILE_BYTES or is not UTF-8."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SkillParseError(1, f"it is larger than {MAX_FILE_BYTES >> 20} MiB. Move the bulk to files beside it.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object[: error.start].count(b"\n") + 1
        raise SkillParseError(line_number, "it is not UTF-8. Save it as UTF-8.") from None


def split_front_matter(text: str) -> tuple[str, str]:
    """Return the front matter of `text`, or "" if it has none, and the stripped body.

    The front matter is padded with newlines, so that its line numbers are those of the file. Raise SkillParseError if
    `text` contains NUL, or if the front matter is unclosed and its end cannot be inferred safely.
    """
    text = text.replace("\r\n", "\n")
    if "\0" in text:
        raise SkillParseError(1, "it is not UTF-8 text. Save it as UTF-8.")
    match = _FENCED.match(text) or _PRECEDED.match(text) or _UNOPENED.match(text) or _UNCLOSED.match(text)
    # A routine's end is never inferred: truncation could drop a filter, so that it wakes on too many events.
    if (not match and text.lstrip().startswith("---")) or (match and match.re is _UNCLOSED and "harken" in match[1]):
        raise SkillParseError(1, "the front matter has no closing --- line.")
    if not match:
        return "", text.strip()
    if match.re is _FENCED and "harken" not in match[1]:
        # The apparent closing line may be a horizontal rule in the body.
        unclosed_match = _UNCLOSED.match(text)
        if unclosed_match and _PROSE.search(text, unclosed_match.end(), match.end(1)):
            match = unclosed_match
    padding = "\n" * text.count("\n", 0, match.start(1))
    return padding + match[1], text[match.end() :].strip()


def parse_skill(text: str, path: Path, saved_at: float = 0) -> Skill:
    """Return the skill that `text` declares. Raise SkillParseError if it is invalid.

    `path` provides the default name and the value of {baseDir}, and need not exist. `saved_at` becomes `Skill.saved`.
    """
    front, body = split_front_matter(text)
    fields = _fold_keys(parse_front_matter(front))
    if isinstance(fields.get("description"), dict | list):  # YAML took a colon or a bracket in it for syntax.
        quoted_front = _NAME_OR_DESCRIPTION.sub(_quote_description, front)
        fields["description"] = _fold_keys(parse_front_matter(quoted_front)).get("description")
    if isinstance(fields.get("metadata"), str):  # A quoted JSON object.
        with suppress(ValueError, RecursionError):
            fields["metadata"] = json.loads(fields["metadata"])
    metadata = _fold_keys(fields.get("metadata"))
    if "harken" in fields or (_has_wakes(fields) and "wake" not in _fold_keys(metadata.get("harken"))):
        raise SkillParseError(_find_line_number(front, ("wake",)), "wakes belong under `metadata:`, then `harken:`.")
    base_directory = os.path.realpath(path.parent)
    body = _fill_base_directory(body, base_directory)
    settings = _parse_settings(front, _fill_base_directory(metadata.get("harken") or {}, base_directory))
    description = " ".join(str(fields.get("description") or _get_first_paragraph(body) or settings.say or "").split())
    if not description:
        raise SkillParseError(1, "it has neither a description nor any text.")
    tables = [fields, metadata, *(_fold_keys(metadata.get(vendor)) for vendor in _VENDORS)]
    requirement_tables = [_fold_keys(table.get(key)) for table in tables for key in ("requires", "prerequisites")]
    tools = fields.get("allowed_tools")
    return Skill(
        name=sanitize_text(truncate_line(str(fields.get("name") or get_default_name(path)), 100)),
        description=sanitize_text(description),
        path=str(path),
        body=body,
        allowed_tools=None if tools is None else tuple(re.findall(r"[\w:.-]+", str(tools).lower())),
        wakes=settings.wake,
        say=settings.say,
        triage=settings.triage,
        check=settings.check,
        before=settings.before,
        after=settings.after,
        steps=settings.steps,
        review=settings.review,
        terms=RunOptions.model_validate(settings.model_dump(include=set(RunOptions.model_fields))),
        requires=requirements.parse_requirements(tables, requirement_tables),
        for_model=normalize_key(fields.get("disable_model_invocation")) != "true",
        for_owner=normalize_key(fields.get("user_invocable")) != "false",
        saved=saved_at,
    )


def _fill_base_directory(value: Any, directory: str) -> Any:
    return redact_json(value, lambda text: _BASE_DIRECTORY_PLACEHOLDER.sub(lambda _: directory, text))


def _fold_keys(table: object) -> dict[str, Any]:
    """Return `table` with normalized keys, or an empty dict if it is not a dict."""
    return {normalize_key(key): value for key, value in table.items()} if isinstance(table, dict) else {}


def _has_wakes(table: object) -> bool:
    return any(
        (key == "wake" and isinstance(value, list | dict)) or _has_wakes(value)
        for key, value in _fold_keys(table).items()
    )


def parse_front_matter(front: str) -> dict[Any, Any]:
    """Return the YAML mapping in `front`, retrying with free text quoted. Raise SkillParseError if that fails."""
    if len(front) > MAX_FRONT_MATTER_CHARACTERS:
        raise SkillParseError(1, f"the front matter is longer than {MAX_FRONT_MATTER_CHARACTERS >> 10} KiB.")
    front = front.replace("\N{NO-BREAK SPACE}", " ")  # Text that is copied from a web page has them for spaces.
    try:
        try:
            fields = yaml.load(front, FrontMatterLoader)
        except yaml.YAMLError:
            quoted = _FREE_TEXT.sub(
                lambda match: match[1] + _quote_text(match[2]), _NAME_OR_DESCRIPTION.sub(_quote_description, front)
            )
            fields = _load_with_fallback(quoted.expandtabs(2))
    except AmbiguousYamlError as error:
        raise SkillParseError(error.line_number, str(error)) from None
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces, not tabs." if re.search(r"(?m)^ *\t", front) else ""
        raise SkillParseError(line_number, f"the front matter is not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise SkillParseError(1, f"the front matter is not valid YAML: {truncate_line(str(error))}.") from None
    except RecursionError:
        raise SkillParseError(1, "the front matter is nested too deeply.") from None
    if not isinstance(fields, dict | None):
        raise SkillParseError(2, "the front matter must be `key: value` lines.")
    return fields or {}


def _load_with_fallback(front: str) -> object:
    """Load `front` as YAML. If that fails and no key in it affects behavior, return only its name and description."""
    try:
        return yaml.load(front, FrontMatterLoader)
    except yaml.YAMLError:
        fields = {key.lower(): _unquote_text(value) for key, value in _NAME_OR_DESCRIPTION.findall(front)}
        if _BEHAVIOR_KEY.search(front) or not fields.get("description"):
            raise
        return fields


def _quote_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _quote_description(match: re.Match[str]) -> str:
    """Return the matched description with its value quoted, unless YAML reads it as a string. Keep its line count."""
    if match[1].lower() == "name":
        return match[0]
    with suppress(yaml.YAMLError):
        if isinstance(yaml.load(match[2], NoAliasLoader), str):
            return match[0]
    return f"{match[1]}: {_quote_text(_unquote_text(match[2]))}" + "\n" * match[2].count("\n")


def _unquote_text(value: str) -> str:
    text = " ".join(re.sub(r"^\s*[|>][+-]?\s", "", value).split())
    return text[1:-1].replace('\\"', '"') if text[:1] == text[-1:] in ('"', "'") else text


def _parse_settings(front: str, table: object) -> _Settings:
    try:
        settings = _Settings.model_validate(table)
    except ValidationError as validation_error:
        error = validation_error.errors()[-1]
        keys = [str(part) for part in error["loc"] if str(part).isidentifier()]
        line_number = _find_line_number(front, error["loc"])
        raise SkillParseError(
            line_number, f"{'.'.join(['harken', *keys])} {describe_validation_error(error)}."
        ) from None
    if settings.say is not None and not (settings.wake and settings.say):
        raise SkillParseError(_find_line_number(front, ("say",)), "`say` needs a text, and a `wake` to say it on.")
    _check_key_combinations(front, settings)
    return settings


def _check_key_combinations(front: str, settings: _Settings) -> None:
    """Raise SkillParseError if keys of `settings` conflict, or a placeholder in them is never filled."""
    for key in ("check", "before", "after"):
        if getattr(settings, key) and not settings.wake:
            raise SkillParseError(_find_line_number(front, (key,)), f"`{key}` needs a `wake`.")
    if settings.steps and (settings.say or settings.before or settings.after):
        raise SkillParseError(
            _find_line_number(front, ("steps",)), "`steps` cannot be combined with `say`, `before` or `after`."
        )
    placeholders = {name for rule in settings.wake for name in rule.placeholders}
    if settings.triage and not placeholders:
        raise SkillParseError(
            _find_line_number(front, ("triage",)), "`triage` needs a wake with an item to sort, such as mail."
        )
    if settings.triage and settings.triage.has_digest and not any(rule.is_repeating for rule in settings.wake):
        raise SkillParseError(
            _find_line_number(front, ("triage",)), "a digest needs a `cron` or `every` wake, to be sent on."
        )
    placeholders |= {name for name, setting in (("category", settings.triage), ("output", settings.check)) if setting}
    before_templates = [template for call in settings.before for template in call.templates.values()]
    after_templates = [template for call in settings.after for template in call.templates.values()]
    for key, texts in (("say", [settings.say or ""]), ("before", before_templates), ("after", after_templates)):
        allowed = placeholders | {ANSWER_PLACEHOLDER} if key == "after" else placeholders
        if unknown := set(PLACEHOLDER.findall(" ".join(texts).lower())) - allowed:
            choices = ", ".join(f"{{{name}}}" for name in sorted(allowed)) or "nothing"
            raise SkillParseError(
                _find_line_number(front, (key,)), f"`{key}` uses {{{min(unknown)}}}; its wakes give {choices}."
            )


def _find_line_number(front: str, key_path: tuple[str | int, ...]) -> int:
    """Return the line number of the deepest element of `key_path` that is found, searching down from `harken:`."""
    lines = front.lower().split("\n")
    line_index = next((index for index, line in enumerate(lines) if re.match(r"\s*harken\s*:", line)), 0)
    for key in key_path:
        pattern = r"^\s*- " if isinstance(key, int) else rf"\b{re.escape(key)}\b[\"']?\s*:"
        matches = [index for index in range(line_index, len(lines)) if re.search(pattern, lines[index])]
        line_index = next(iter(matches[key:] if isinstance(key, int) else matches), line_index)
    return line_index + 1


def _get_first_paragraph(body: str) -> str:
    paragraphs = [re.sub(r"^#.*$", "", paragraph, flags=re.M).strip() for paragraph in body[:8000].split("\n\n")]
    return truncate_line(next((paragraph for paragraph in paragraphs if paragraph), body.lstrip("# ")), 300)


def slugify_name(name: str) -> str:
    """Return `name` as up to 64 characters of lower-case words joined by hyphens. The result may be empty."""
    return "-".join(re.findall(r"[^\W_]+", name.lower()))[:64].strip("-")
