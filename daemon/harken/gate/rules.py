"""The owner's allow, ask and deny rules from config.toml."""

from collections.abc import Iterable
from pathlib import Path

from harken.config.gate import GateSettings, RuleSettings
from harken.gate.decision import Decision, Request
from harken.operations.operation import Risk
from harken.store.step_types import GateRule


def _find_restricting_rule(request: Request, rules: Iterable[RuleSettings]) -> int | None:
    """Return the 1-based number of the first rule that matches the call and any of its targets, or None."""
    if request.operation.effect == "dispatch":  # The rules apply to the inner call.
        return None
    targets = request.action.affected_targets
    for number, rule in enumerate(rules, 1):
        if not rule.matches_call(request.operation.name, request.context.journal.run.routine):
            continue
        if not rule.target or any(rule.matches_target_or_lookalike(str(target)) for target in targets):
            return number
    return None


async def check_deny_rules(request: Request) -> Decision | None:
    """Deny `request` if a `[[gate.deny]]` rule matches it, and otherwise return None."""
    number = _find_restricting_rule(request, request.context.config.gate.deny)
    return Decision("deny", GateRule("gate.deny", number), "The owner's rules forbid this.") if number else None


async def check_ask_rules(request: Request) -> Decision | None:
    """Ask, with no option of a grant, if a `[[gate.ask]]` rule matches `request`. Otherwise return None."""
    number = _find_restricting_rule(request, request.context.config.gate.ask)
    reason = f"rule {number} under [[gate.ask]] says so"
    return Decision("ask", GateRule("gate.ask", number), reason, is_grantable=False) if number else None


async def check_allow_rules(request: Request) -> Decision | None:
    """Allow `request` if a `[[gate.allow]]` rule covers all its targets outside the work directory, or return None.

    No rule allows a DESTRUCTIVE action. A rule without a target does not apply to a tainted run, whose targets
    untrusted text may have selected.
    """
    context = request.context
    action = request.action
    if action.risk is Risk.DESTRUCTIVE:
        return None
    targets = [
        target for target in action.serialized_targets if not Path(target).is_relative_to(context.work_directory)
    ]
    for number, rule in enumerate(context.config.gate.allow, 1):
        if not rule.matches_call(request.operation.name, context.journal.run.routine):
            continue
        if rule.target:
            is_covered = bool(action.grant_scope and targets) and all(map(rule.matches_target, targets))
        else:
            is_covered = not context.journal.taint
        if is_covered:
            return Decision("allow", GateRule("gate.allow", number))
    return None


def find_unknown_operations(settings: GateSettings, operation_names: Iterable[str]) -> list[str]:
    """Return, sorted, the operation patterns in the rules of `settings` that match none of `operation_names`."""
    patterns = {pattern for rule in (*settings.allow, *settings.ask, *settings.deny) for pattern in rule.operation}
    return sorted(
        pattern
        for pattern in patterns
        if not any(
            RuleSettings(operation=(pattern,)).matches_call(operation_name, None) for operation_name in operation_names
        )
    )
