"""Checking that a reply is complete, from its finish reason."""

from pydantic_ai.messages import ModelResponse

from harken.models.errors import IncompleteReplyError, RefusalError

# Finish reasons of OpenAI-compatible servers that the library leaves unmapped, with their standard equivalents.
_FINISH_REASON_ALIASES = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed"), "stop"),
    **dict.fromkeys(("tool_call", "tool_calls", "tool_use"), "tool_call"),
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("refusal", "safety", "sensitive", "guardrail_intervened"), "content_filter"),
}


def check_completion(response: ModelResponse, model_name: str) -> None:
    """Raise RefusalError or IncompleteReplyError unless the model itself ended `response`.

    A missing or unknown finish reason counts as incomplete.
    """
    raw_reason = str((response.provider_details or {}).get("finish_reason") or "")
    finish_reason = response.finish_reason or _FINISH_REASON_ALIASES.get(raw_reason.lower())
    if finish_reason == "content_filter":
        raise RefusalError(f"The model {model_name} refused to answer, or its content filter stopped the reply.")
    if finish_reason == "length":
        cause = f"The reply of the model {model_name} was cut off at its token limit."
        raise IncompleteReplyError(cause, response, reached_token_limit=True)
    if finish_reason not in ("stop", "tool_call") or response.state != "complete":
        detail = f"its finish reason was {raw_reason!r:.60}" if raw_reason else "it ended with no finish reason"
        raise IncompleteReplyError(f"The reply of the model {model_name} was cut off: {detail}.", response)
