"""Resolve a skill's model and memory scope against the owner's configuration."""

from harken.common.errors import HarkenError
from harken.config import MAIN_MODEL_TABLE, Config, ModelSettings
from harken.skills.skill import Skill


def resolve_model(config: Config, skill: Skill | None) -> tuple[str, ModelSettings]:
    """Return the config table name, which also names the secret, and the settings of the model for `skill`.

    Use the main model if `skill` is None or names none. Raise HarkenError if the model that it names is not configured.
    """
    requested_name = skill.terms.model.casefold() if skill and skill.terms.model else "default"
    tables = config.models_by_table
    tables_by_name = {(settings.name or "").casefold(): table for table, settings in reversed(tables.items())}
    tables_by_name |= {"default": MAIN_MODEL_TABLE} | {name.casefold(): f"models.{name}" for name in config.models}
    # No fallback: the skill's data may not be meant for another model.
    if skill and requested_name not in tables_by_name:
        raise HarkenError(
            f"The skill {skill.name} asks for the model {skill.terms.model!r}, which is not set up.",
            f"Add [models.{requested_name}] to config.toml, or take `model` out of the skill.",
        )
    return tables_by_name[requested_name], tables[tables_by_name[requested_name]]


def resolve_scopes(config: Config, skill: Skill | None) -> list[str] | None:
    """Return the memory scopes that `skill` selects, of which it writes to the last, or None for the defaults.

    Raise HarkenError if it selects a scope other than its own that `config` does not allow it.
    """
    if skill is None or skill.terms.scope in (None, "user"):
        return None
    skill_scope = f"skill:{skill.name}"
    requested_scope = skill.terms.scope
    if requested_scope in ("skill", skill_scope):
        return [skill_scope]
    if any(
        requested_scope in settings.scopes
        for name, settings in config.skills.items()
        if name.casefold() == skill.name.casefold()
    ):
        return [skill_scope, str(requested_scope)]
    raise HarkenError(
        f"The skill {skill.name} asks for the memory of {requested_scope}, which you have not allowed it.",
        f'Add `scopes = ["{requested_scope}"]` under [skills."{skill.name}"] in config.toml, '
        "or take `scope` out of the skill.",
    )


def list_option_errors(config: Config, skill: Skill) -> list[str]:
    """Return the message of each error that `resolve_model` and `resolve_scopes` raise for `skill`."""
    messages = []
    for resolve in (resolve_model, resolve_scopes):
        try:
            resolve(config, skill)
        except HarkenError as error:
            messages.append(str(error))
    return messages
