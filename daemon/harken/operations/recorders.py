"""The records that a run stores beside its steps: the effects of its calls, and its model usage."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from harken.common.run_events import TokenUsage
from harken.config import Config
from harken.store import Sql, effects, run_costs, usage
from harken.store.effects import Effect, UndoRecord
from harken.store.journal import Journal


@dataclass(frozen=True, slots=True)
class EffectRecorder:
    """Stores and retrieves the effect of one call."""

    journal: Journal
    call_key: str
    operation_name: str
    summary: str

    async def record(self, tx: Sql, undo_record: UndoRecord | Mapping[str, object]) -> None:
        """Store the effect before it happens, with what `undo` needs. A second call replaces `undo_record`.

        A plugin may give a JSON object. An effect that cannot be reversed has an empty one.
        """
        await effects.record_effect(
            tx, self.journal.run.id, self.call_key, self.operation_name, self.summary, undo_record
        )

    async def find_recorded(self) -> Effect | None:
        """Return the effect that this call has stored, in an interrupted attempt for example, or None."""
        return await effects.find_effect(self.journal.db, self.call_key)

    def build_idempotency_key(self, *arguments: object) -> str:
        """Return a key that is the same for every call of this operation in this run with equal `arguments`."""
        encoded = json.dumps([self.operation_name, *arguments], default=str).encode()
        return f"run:{self.journal.run.id}:{hashlib.sha256(encoded).hexdigest()[:24]}"


@dataclass(frozen=True, slots=True)
class UsageRecorder:
    """Charges model usage to one run and to the daily budgets."""

    journal: Journal
    config: Config

    def record(self, token_usage: TokenUsage) -> None:
        """Store `token_usage` with the journal's next write.

        A routine's budget is charged only for a background run.
        """
        run = self.journal.run
        routine_name = run.routine if run.is_background else None
        self.journal.defer_usage(lambda tx: usage.record_usage(tx, self.config, routine_name, token_usage))
        self.journal.defer_usage(lambda tx: run_costs.add_run_cost(tx, run.id, token_usage))
