"""Grants, as approvals offer them and as `harken grants` lists them."""

from typing import Literal, TypedDict


class GrantScopeJson(TypedDict):
    """The targets that a grant covers."""

    kind: Literal["exactly", "folder", "glob"]
    values: list[str]


class GrantJson(TypedDict):
    """A grant. `id` and `created` are 0 in one that an approval only offers."""

    operation: str
    reach: GrantScopeJson
    per_day: int | None
    routine: str | None
    digest: str | None
    id: int
    created: float


class GrantRow(GrantJson):
    """A stored grant with its description. It has `lapsed` if its routine's skill has changed since."""

    text: str
    lapsed: bool
