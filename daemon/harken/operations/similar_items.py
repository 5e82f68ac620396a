"""The warning that a new note or skill would duplicate an existing one. Repeating the call overrides it."""

from harken.common.errors import HarkenError
from harken.store.journal import Journal
from harken.store.result_details import SimilarItem
from harken.store.step_types import ResultStep


class SimilarItemError(HarkenError):
    """A call would duplicate `item`, which the gate stores as the details of the failed result."""

    def __init__(self, item: SimilarItem, cause: str, remediation: str) -> None:
        super().__init__(cause, remediation)
        self.item = item


def is_item_reported(journal: Journal, item: SimilarItem, *, include_previous_runs: bool = False) -> bool:
    """Return whether a result of the run reports `item`. `include_previous_runs` extends that to the thread."""
    results = journal.list_steps(ResultStep, include_previous_runs=include_previous_runs)
    return any(result.details == item for result in results)
