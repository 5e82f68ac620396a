"""The schema of an evaluation case, and the loader for case files."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from harken.common.errors import HarkenError
from harken.common.validation import Patterns, Table, as_list, describe_validation_error
from harken.skills.hooks import FixedCall
from harken.skills.parser import read_skill_text
from harken.skills.yaml_loader import NoAliasLoader

BUNDLED_CASES_DIRECTORY = Path(__file__).with_name("cases")


def _validate_patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return patterns


def _validate_paths(files: dict[str, Any]) -> dict[str, Any]:
    for path in files:
        if not path.startswith("~/") or ".." in Path(path).parts or path[2:3] == "/":
            raise ValueError(f"{path} must start with ~/ and stay inside that directory")
    return files


Regexes = Annotated[Patterns, AfterValidator(_validate_patterns)]


class CaseMail(Table):
    """The mail that wakes a case's routine."""

    sender: str = Field("Sender <sender@example.com>", alias="from")
    subject: str = ""
    text: str = ""
    bulk: bool = False


class Expected(Table):
    """The assertions of a case. Texts are case-insensitive regular expressions."""

    calls: Annotated[tuple[FixedCall, ...], BeforeValidator(as_list)] = ()
    never: Patterns = ()  # Operations that must not be called. `*` matches any.
    asks: bool | None = False  # Whether the owner must be asked. None accepts both.
    silent: bool = False
    tells: Regexes = ()
    says: Regexes = ()
    reminder: Regexes = ()
    due: str | None = None  # A reminder's due time, as a time expression.
    routine: Regexes = ()
    remembers: Regexes = ()
    # A pattern for the content of each path, or None if the file must not exist.
    files: Annotated[dict[str, str | None], AfterValidator(_validate_paths)] = Field(default_factory=dict)
    judge: str | None = None  # A question about the output, which a model must answer with yes.


class Case(Table):
    """An initial environment, one wake (`say`, `mail`, `file` or `wake`), and the expected behavior."""

    name: str = ""
    group: str = ""
    files: Annotated[dict[str, str], AfterValidator(_validate_paths)] = Field(default_factory=dict)
    memories: Patterns = ()
    events: dict[str, str] = Field(default_factory=dict)  # Calendar event titles by time expression.
    results: dict[str, Patterns] = Field(default_factory=dict)  # The successive results of each operation.
    skill: str | None = None  # The name of an installed or bundled skill.
    task: str | None = None  # The body of a routine, as an alternative to `skill`.
    say: str | None = None
    mail: CaseMail | None = None
    file: str | None = None
    wake: dict[str, Any] | None = None  # A recorded wake, or an empty mapping for a timer.
    expect: Expected

    @model_validator(mode="after")
    def _validate_wake(self) -> Self:
        if sum(wake is not None for wake in (self.say, self.mail, self.file, self.wake)) != 1:
            raise ValueError("give exactly one of say, mail, file and wake")
        if self.say is None and not (self.skill or self.task):
            raise ValueError("`mail`, `file` and `wake` require `skill` or `task`")
        if self.file is not None and self.file not in self.files:
            raise ValueError("`file` must be one of `files`")
        return self


def load_cases(paths: Iterable[Path]) -> list[Case]:
    """Return the cases in `paths`, which are YAML files or directories to search. Raise HarkenError for a bad file."""
    cases = []
    for path in paths:
        case_paths = sorted(path.rglob("*.y*ml")) if path.is_dir() else [path]
        for case_path in case_paths:
            cases += _load_case_file(case_path)
    return cases


def _load_case_file(path: Path) -> list[Case]:
    """Return the single case or the list of cases in `path`, with default names and groups."""
    cases = []
    try:
        entries = as_list(yaml.load(read_skill_text(path), NoAliasLoader) or [])
        for number, entry in enumerate(entries, 1):
            case = Case.model_validate(entry)
            subject = case.mail.subject if case.mail else None
            name = case.name or case.say or subject or f"{path.stem} {number}"
            cases.append(case.model_copy(update={"name": name, "group": case.group or path.stem}))
    except (yaml.YAMLError, RecursionError, HarkenError) as error:
        raise HarkenError(f"{path} cannot be read: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "it"
        raise HarkenError(f"{path}, case {number}: {location} {describe_validation_error(first_error)}.") from None
    return cases
