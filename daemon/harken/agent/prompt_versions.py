"""The versions that a run starts with, so that a change in behavior can be traced to its cause."""

import hashlib
from functools import cache
from pathlib import Path

from harken import __version__
from harken.operations.operation import Context


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


@cache
def _compute_prompts_digest() -> str:
    """Return the digest of the prompts of this package and its subpackages. It does not depend on their directory."""
    paths = sorted(Path(__file__).parent.rglob("prompts/*.md"), key=lambda path: path.name)
    return _compute_digest("".join(path.read_text("utf-8") for path in paths))


def collect_versions(context: Context) -> dict[str, str]:
    """Return Harken's version, the model's name, and digests of the prompts, the policy settings and the run's skill.

    A skill that is loaded later needs no digest, because its result step holds its text.
    """
    config = context.config
    policy_json = config.model_dump_json(include={"gate", "files", "web", "budget", "local_only"})
    versions = {
        "harken": __version__,
        "prompts": _compute_prompts_digest(),
        "policy": _compute_digest(policy_json),
        "model": config.model.name or "",
    }
    if skill := context.skill:
        versions[f"skill {skill.name}"] = _compute_digest(skill.model_dump_json(exclude={"saved"}))
    return versions
