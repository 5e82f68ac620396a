"""The results that only the resident requests from the worker."""

from typing import TypedDict


class WorkerState(TypedDict):
    """The answer to a ping. `stuck` is the number of seconds by which a run has exceeded its time limit."""

    leaving: bool
    stuck: float
