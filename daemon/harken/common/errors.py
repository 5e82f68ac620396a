"""The exceptions that all packages share, and their formatting."""

from typing import ClassVar

NO_MODEL_MESSAGE = "No model is set, so wakes that need one are waiting."


class HarkenError(Exception):
    """An error whose message is for the owner or the model: its `cause`, then its `remediation`.

    `is_transient` is true if a later retry may succeed. `untrusted_source` names the origin of any untrusted text in
    the message, so that a run that reads it is tainted. `code` is stored as the rule that ended a failed run, so it
    must not change when a class is renamed.
    """

    code: ClassVar[str] = "Problem"

    def __init__(
        self, cause: str, remediation: str = "", *, is_transient: bool = False, untrusted_source: str | None = None
    ) -> None:
        super().__init__(f"{cause} {remediation}".strip())
        self.cause = cause
        self.remediation = remediation
        self.is_transient = is_transient
        self.untrusted_source = untrusted_source


class FatalStartupError(HarkenError):
    """The daemon cannot start with the home in its current state, so a restart would not help."""


class UnknownOutcomeError(Exception):
    """A side effect was interrupted, and it is unknown whether it completed."""


def describe_error(error: BaseException) -> str:
    """Return the message of `error` as a sentence, without a traceback.

    For an exception group, describe its first exception. For an exception with no message, use its class name.
    """
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, HarkenError):
        return str(error)
    message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return (message or type(error).__name__).rstrip(".") + "."
