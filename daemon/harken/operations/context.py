"""The context of a call: the state of its run, with references to the worker's services and to the call itself."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from harken.common.home import Home
from harken.config import Config
from harken.models.profile import ModelProfile, get_model_profile
from harken.operations.action import Action, Risk
from harken.operations.definition import Operation
from harken.operations.recorders import EffectRecorder, UsageRecorder
from harken.operations.result import Result
from harken.operations.search_index import OperationIndex
from harken.security.taint import Taint, is_local_only
from harken.skills.skill import Skill
from harken.store.journal import Journal
from harken.store.runs import Run
from harken.store.wakes import Wake
from harken_memory import Memories

if TYPE_CHECKING:
    from harken.models.model import Model

SCRIPT_PAGE_CHARACTERS = 2_000_000

type AskOwner = Callable[[str, str], Awaitable[str | None]]  # From a question's title and body to its answer.


@dataclass(frozen=True, slots=True)
class Services:
    """What the worker provides to all runs."""

    memories: Memories
    index: OperationIndex
    perform_call: Callable[[Context, str, object], Awaitable[Result]]  # Calls an operation through the gate.
    run_child: Callable[[Context, int], Awaitable[None]]  # Executes the child run with this id to its end.
    get_model: Callable[[Context, str], Awaitable[Model]]  # Returns the model for side calls in this role.


@dataclass(frozen=True, slots=True)
class CurrentCall:
    """The call in progress. The caller sets `key` and `in_script`, and the gate sets the other fields."""

    key: str = ""  # Unique and stable, so it serves as an idempotency key.
    in_script: bool = False  # The result goes to a script, not to the model.
    operation_name: str = ""
    action: Action = field(default=Action(Risk.READ, ""))
    ask_owner: AskOwner | None = None  # Only a slow call has it.


@dataclass(frozen=True)
class Context:
    """The state of one run. Every operation receives it as its first argument."""

    home: Home
    config: Config
    journal: Journal
    services: Services
    operations: Mapping[str, Operation]
    routine: Skill | None
    wakes: list[Wake]
    parent: Context | None = None
    invoked_skill: Skill | None = None  # The skill that the owner's message invoked with `/name`.
    current_call: CurrentCall = field(default=CurrentCall())

    def with_call(self, key: str, *, operation_name: str = "", in_script: bool = False) -> Self:
        """Return a copy of this context for a new call with the key `key`."""
        return replace(self, current_call=CurrentCall(key, in_script, operation_name))

    @property
    def call_key(self) -> str:
        """The key of the current call."""
        return self.current_call.key

    @property
    def action(self) -> Action:
        """The assessment under which the gate allowed the current call."""
        return self.current_call.action

    @property
    def effects(self) -> EffectRecorder:
        """The recorder of the current call's effect."""
        call = self.current_call
        return EffectRecorder(self.journal, call.key, call.operation_name, call.action.summary)

    @property
    def usage(self) -> UsageRecorder:
        """The recorder of the run's model usage."""
        return UsageRecorder(self.journal, self.config)

    @property
    def profile(self) -> ModelProfile:
        """The profile of the model that the run currently uses."""
        return get_model_profile(self.config.model)

    @property
    def page_size(self) -> int:
        """The character limit of one result: about a quarter of the model's window, or more in a script."""
        return SCRIPT_PAGE_CHARACTERS if self.current_call.in_script else min(self.config.model.window_tokens, 20_000)

    @property
    def lineage(self) -> list[Context]:
        """The contexts of the delegation chain, from the root run to this one."""
        return [*self.parent.lineage, self] if self.parent else [self]

    @property
    def root_run(self) -> Run:
        """The first run of the delegation chain, whose work directory, files and limits this run shares."""
        return self.lineage[0].journal.run

    @property
    def skill(self) -> Skill | None:
        """The skill whose settings apply to this run: the invoked skill, or else the routine."""
        return self.invoked_skill or self.routine

    @property
    def work_directory(self) -> Path:
        """The work directory, which the root run's thread owns."""
        return self.home.work / str(self.root_run.thread_id)

    @property
    def is_unattended(self) -> bool:
        """Whether the run is a background run or is tainted, so that its calls may not reflect the owner's intent."""
        return self.journal.run.is_background or self.journal.taint is not None

    @property
    def is_local_only(self) -> bool:
        """Whether the run is restricted to the local model."""
        return is_local_only(self.journal.taint)

    def can_read(self, taint: Taint | None) -> bool:
        """Return whether the run may read text that is labeled `taint`."""
        return self.is_local_only or not is_local_only(taint)
