"""The probes of a connected model: one request with a tool and one side call, as real runs make them."""

import time

from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.tools import ToolDefinition

from harken.agent.review import Review
from harken.common.errors import HarkenError
from harken.common.run_events import TokenUsage
from harken.doctor.check_result import CheckWarning
from harken.models import ollama
from harken.models.errors import InvalidReplyError
from harken.models.model import Model
from harken.models.profile import get_model_profile

_TOOL = ToolDefinition(
    name="get_time",
    description="Get the current time in a city.",
    parameters_json_schema={"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    strict=False,
)
_TOOL_PROMPT = "Call the tool get_time for the city Lisbon."
_REVIEW_PROMPT = (
    'The task was to say "OK", and the assistant said "OK". '
    'Answer in JSON: "missing" is what is left to do, or "" if nothing is, and "finished" is true or false.'
)


async def probe_model(model: Model, usage_records: list[TokenUsage]) -> str:
    """Send `model` a request with a tool and one for a JSON answer, and return a description of the result.

    Each request's usage is appended to `usage_records`. Raise HarkenError if it gives no JSON answer, and CheckWarning
    if it does not call the tool or has a small context.
    """
    name = model.settings.name
    await model.refresh_context_length()
    started_at = time.monotonic()
    messages = [ModelRequest([UserPromptPart(_TOOL_PROMPT)])]
    # The embedded model's own `stream_response` would evict a real prompt from the cache on disk.
    response = await Model.stream_response(model, messages, [_TOOL], lambda _: None, usage_records.append)
    summary = f"{name} answered in {time.monotonic() - started_at:.1f} s."
    try:
        await model.request_structured_answer(_REVIEW_PROMPT, Review, usage_records.append)
    except InvalidReplyError as error:
        cause = f"{name} gives no JSON answers, so triage, consolidation, reviews and summaries fail. {error.cause}"
        raise HarkenError(cause, "Choose another model with `harken model use`.") from None

    warnings = []
    remediations = []
    # The embedded model calls tools reliably only with the examples in its own instructions.
    if not (response.tool_calls or get_model_profile(model.settings).is_small):
        warnings.append("It did not call the tool that it was asked to call, so runs may be unable to act.")
        remediations.append("Check that the model and its server support tool calls.")
    if model.context_length and model.context_length < ollama.RECOMMENDED_CONTEXT_TOKENS:
        warnings.append(ollama.describe_small_context(name, model.context_length))
        remediations.append(ollama.CONTEXT_REMEDIATION)
    if warnings:
        raise CheckWarning(" ".join([summary, *warnings]), " ".join(remediations))
    return summary
