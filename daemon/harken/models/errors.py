"""The errors of a model request, and the mapping from the library's exceptions to them."""

import json
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse

from harken.common.errors import HarkenError, describe_error
from harken.common.text import truncate_line

MIN_WINDOW_TOKENS = 1024
GEMINI_QUOTA_ZONE = "America/Los_Angeles"

_WORK_RETAINED_NOTE = "Work is kept, and goes on when the model answers again."
_MODERATION_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
# Overflow messages that the library does not classify.
_OVERFLOW_PATTERN = re.compile(
    r"exceeds the available context size|context size has been exceeded"  # llama.cpp
    r"|(?:longer than|exceeds) the context length"  # Ollama
    r"|prompt is too long|exceeds the maximum number of tokens allowed"  # Anthropic and Gemini behind a gateway
    r"|request too large.{0,200}\blimit \d",  # OpenAI and Groq: one request exceeds the tokens-per-minute limit
    re.IGNORECASE,
)
_TOKEN_LIMIT_PATTERN = re.compile(r"(?i)(?:maximum|context|window|limit|>)\D{0,30}(\d{4,7})\b")
_REASONING_PATTERN = re.compile(r"(?is)signature|thinking.{0,80}block|encrypted.content")
_FEATURE_PATTERN = re.compile(r"(?i)response_format|json_schema|tool_choice|support (?:tools|tool use)|--jinja")


class ModelUnavailableError(HarkenError):
    """No request can succeed for now, so runs are deferred. `retry_after` is the provider's delay in seconds."""

    code = "ModelDown"

    def __init__(
        self, cause: str, remediation: str, *, is_transient: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(cause, f"{remediation} {_WORK_RETAINED_NOTE}".strip(), is_transient=is_transient)
        self.retry_after = retry_after


class InvalidReplyError(HarkenError):
    """This request got no usable reply, but other requests may."""

    code = "BadReply"


class ContextOverflowError(InvalidReplyError):
    """The request did not fit the window. `token_limits` are the candidates for the real window size."""

    code = "TooLong"

    def __init__(self, cause: str, token_limits: Sequence[int] = (), remediation: str = "") -> None:
        super().__init__(cause, remediation or "Set its real `window` in config.toml.", is_transient=True)
        self.token_limits = [limit for limit in token_limits if limit >= MIN_WINDOW_TOKENS]


class StaleReasoningError(InvalidReplyError):
    """The provider does not accept the reasoning that it was sent back."""

    code = "StaleReasoning"


class RequestRejectedError(InvalidReplyError):
    """The server rejected the request's parameters, such as its tools or its response format."""

    code = "RequestRejectedError"


class RefusalError(InvalidReplyError):
    """The model or a content filter refused the request. It must not be sent again."""

    code = "RefusalError"

    def __init__(self, cause: str) -> None:
        super().__init__(cause, "The request was not sent again. Rephrase it in a new thread, or use another model.")


class IncompleteReplyError(InvalidReplyError):
    """The reply ended early. `response` is the partial reply, whose tool calls must never be executed."""

    def __init__(self, cause: str, response: ModelResponse, *, reached_token_limit: bool = False) -> None:
        super().__init__(cause)
        self.response = response
        self.reached_token_limit = reached_token_limit


def map_error(error: Exception, model_name: str, timeout: float) -> HarkenError:
    """Convert `error`, raised by a request to `model_name`, into the HarkenError that a run handles.

    `timeout` is the request's limit in seconds, for the message. A HarkenError is returned unchanged.
    """
    subject = f"The model {model_name}"
    if isinstance(error, HarkenError):
        return error
    if isinstance(error, TimeoutError | exceptions.ModelConnectionError) and _get_status(error) is None:
        detail = f"it said nothing for {timeout:.0f} s." if isinstance(error, TimeoutError) else describe_error(error)
        cause = f"{subject} cannot be reached: {truncate_line(detail, 300)}"
        return ModelUnavailableError(cause, "Check the network and [model].", is_transient=True)
    if isinstance(error, exceptions.ModelAPIError):
        return _map_api_error(error, subject)
    return InvalidReplyError(
        f"{subject} sent a reply that cannot be used: {truncate_line(describe_error(error), 300)}", is_transient=True
    )


def _map_api_error(error: exceptions.ModelAPIError, subject: str) -> HarkenError:
    status = _get_status(error)
    fields = _get_error_fields(error.body)
    message = _get_message(fields) or error.message
    detail = f"{truncate_line(message, 300).rstrip('.')}."
    if status:
        detail = f"HTTP {status}, {detail}"
    google_details = json.dumps(fields.get("details"), default=str)

    is_overflow = isinstance(error, exceptions.ModelContextWindowExceededError) or _OVERFLOW_PATTERN.search(message)
    if is_overflow or fields.get("type") == "exceed_context_size_error":
        return ContextOverflowError(f"{subject} has too small a window: {detail}", _parse_token_limits(fields, message))
    if status == 429 and "PerDay" in google_details:
        remediation = "The quota resets at midnight Pacific time. After raising it, run `harken resume`."
        return ModelUnavailableError(
            f"{subject} has used its daily quota: {detail}", remediation, retry_after=_get_quota_reset_delay()
        )
    if isinstance(error, exceptions.ModelQuotaExceededError) or status == 402:
        return ModelUnavailableError(
            f"{subject} is out of credit: {detail}", "Top up the account, then run `harken resume`."
        )
    if isinstance(error, exceptions.ModelAuthenticationError) or status == 401 or "API_KEY_INVALID" in google_details:
        return ModelUnavailableError(f"{subject} refused the key: {detail}", "Run `harken secret set model`.")
    if status == 403 or error.provider_error_code in _MODERATION_CODES:
        return RefusalError(f"{subject} refused the request because of its content: {detail}")
    if isinstance(error, exceptions.ModelFeatureUnsupportedError) or _FEATURE_PATTERN.search(message):
        remediation = "Harken needs a model and a server that support tool calls."
        return RequestRejectedError(f"{subject} refused the request: {detail}", remediation)
    if isinstance(error, exceptions.ModelNotFoundError) or status == 404:
        return ModelUnavailableError(f"{subject} was not found: {detail}", "Check `name` and `base_url` under [model].")
    if isinstance(error, exceptions.ModelRateLimitError) or status == 429:
        return ModelUnavailableError(f"{subject} is rate-limited: {detail}", "", retry_after=error.retry_after)
    if isinstance(error, exceptions.ModelUnavailableError) or (status and (status >= 500 or status in (408, 409))):
        return ModelUnavailableError(
            f"{subject} is down: {detail}", "", is_transient=True, retry_after=error.retry_after
        )
    if status is None:
        return InvalidReplyError(f"{subject} sent a reply that cannot be used: {detail}", is_transient=True)
    if _REASONING_PATTERN.search(message):
        return StaleReasoningError(f"{subject} refused its earlier reasoning: {detail}", is_transient=True)
    return RequestRejectedError(f"{subject} refused the request: {detail}")


def _get_status(error: Exception) -> int | None:
    return error.status_code if isinstance(error, exceptions.ModelHTTPError) else None


def _get_error_fields(body: object) -> dict[str, Any]:
    """Return the error object in a response `body`. Gemini's OpenAI-compatible endpoint wraps it in a list."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error", body)
    return body if isinstance(body, dict) else {"message": body}


def _get_message(fields: dict[str, Any]) -> str:
    """Return the error's message, followed by the upstream error that OpenRouter forwards in `metadata.raw`."""
    message = str(fields.get("message", fields) or "")
    metadata = fields.get("metadata")
    upstream_body = metadata.get("raw") if isinstance(metadata, dict) else None
    if not upstream_body:
        return message
    try:
        upstream_fields = _get_error_fields(json.loads(upstream_body))
    except TypeError, ValueError:  # `raw` is plain text or is already an object.
        upstream_fields = _get_error_fields(upstream_body)
    return f"{message}: {upstream_fields.get('message', upstream_fields)}"


def _parse_token_limits(fields: dict[str, Any], message: str) -> list[int]:
    if isinstance(fields.get("n_ctx"), int):
        return [fields["n_ctx"]]
    return [int(number) for number in _TOKEN_LIMIT_PATTERN.findall(message.replace(",", ""))]


def _get_quota_reset_delay() -> float:
    """Return the seconds until Gemini's daily quotas reset."""
    now = datetime.now(ZoneInfo(GEMINI_QUOTA_ZONE))
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    return midnight.timestamp() - now.timestamp()
