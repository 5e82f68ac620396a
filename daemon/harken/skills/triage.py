"""A skill's `triage` table: the categories of its wakes, their outcomes, and the rules that assign them."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harken.common.validation import Patterns, Table, as_list, normalize_key

Outcome = Literal["tell", "digest", "run", "ignore"]
CategoryName = Annotated[str, Field(pattern=r"^\w[\w -]{0,39}$")]  # It may be used as a directory name.


def _validate_outcomes(outcomes: tuple[Outcome, ...]) -> tuple[Outcome, ...]:
    if not outcomes or ("ignore" in outcomes and len(outcomes) > 1):
        raise ValueError("give any of tell, digest and run, or ignore alone")
    return outcomes


class Category(Table):
    """A triage category. `then` lists the outcomes for its items."""

    name: CategoryName
    means: str = Field("", max_length=600)  # If empty, only a rule can assign this category.
    # Maps an example item to the reason to give for it.
    examples: dict[str, str] = Field(default_factory=dict, max_length=10)
    tell_if: Patterns = ()  # Keywords that cause an immediate notice, regardless of `then`.
    then: Annotated[
        tuple[Outcome, ...],
        BeforeValidator(lambda value: [normalize_key(item) for item in as_list(value)]),
        AfterValidator(_validate_outcomes),
    ]


class TriageRule(Table):
    """Assigns `category` to items that match every key that is set. Without `category`, the model classifies them."""

    sender: Patterns = Field((), alias="from")
    to: Patterns = ()
    subject: Patterns = ()
    name: Patterns = ()
    title: Patterns = ()
    bulk: bool | None = None
    automatic: bool | None = None
    category: str | None = None

    def __str__(self) -> str:
        conditions = []
        for key, value in self.model_dump(by_alias=True, exclude_defaults=True, exclude={"category"}).items():
            if isinstance(value, tuple):
                conditions.append(f"{key} {' or '.join(value)}")
            else:
                conditions.append(key if value else f"not {key}")
        return ", ".join(conditions) or "everything else"


class Triage(Table):
    """The categories of a routine, and its rules in order of precedence."""

    categories: Annotated[tuple[Category, ...], Field(min_length=1, max_length=20)]
    rules: Annotated[tuple[TriageRule, ...], BeforeValidator(as_list), Field(max_length=1000)] = ()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len({normalize_key(category.name) for category in self.categories}) < len(self.categories):
            raise ValueError("two categories have the same name")
        if not self.model_choices:
            raise ValueError("at least one category needs a `means`, for what no rule matches")
        for rule in self.rules:
            if rule.category and not self.find_category(rule.category):
                raise ValueError(f"a rule names the category {rule.category!r}, and there is none")
        return self

    @property
    def model_choices(self) -> list[Category]:
        """The categories that the model can choose: those with `means`."""
        return [category for category in self.categories if category.means]

    @property
    def has_digest(self) -> bool:
        """Whether any category has the outcome `digest`."""
        return any("digest" in category.then for category in self.categories)

    def find_category(self, name: str) -> Category | None:
        """Return the category whose normalized name equals that of `name`, or None."""
        return next(
            (category for category in self.categories if normalize_key(category.name) == normalize_key(name)), None
        )
