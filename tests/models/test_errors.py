"""Providers' error responses, through the library's own classification."""

import json
import re
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.openrouter import OpenRouterProvider

from harken.common.errors import HarkenError
from harken.config import ModelSettings
from harken.models.errors import (
    ContextOverflowError,
    ModelUnavailableError,
    RefusalError,
    RequestRejectedError,
    StaleReasoningError,
    map_error,
)
from harken.models.model import Model
from harken.models.providers import create_backend
from tests.support.wire_formats import ErrorReply, WireServer

pytestmark = pytest.mark.e2e

LLAMA_OVERFLOW = "request (7311 tokens) exceeds the available context size (6144 tokens), try increasing it"
SET_KEY_COMMAND = "harken secret set model"
TOKENS_PER_MINUTE = "for gpt-4o in organization org-7 on tokens per min (TPM): Limit 30000,"


@pytest.fixture(scope="module")
def server():
    with closing(WireServer()) as server:
        yield server


@pytest.fixture(params=["base_url", "openrouter"])
def client(request, server):
    settings = ModelSettings(name="vendor/model", base_url=server.url)
    backend = create_backend(settings.name, server.url, None)
    if request.param == "openrouter":
        backend = OpenRouterModel(settings.name, provider=OpenRouterProvider(openai_client=backend.client))
    return Model(settings, backend)


async def get_error(server, client, status, fields):
    server.queue_replies(ErrorReply(status, {"error": fields}))
    with pytest.raises(HarkenError) as caught:
        await client.stream_response([ModelRequest([UserPromptPart("Hello")])], [], lambda _: None)
    return caught.value


def wrap_upstream_error(message):
    raw = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    return {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}


@pytest.mark.parametrize(
    ("status", "fields", "expected_limits"),
    [
        (400, {"type": "exceed_context_size_error", "message": "too big", "n_ctx": 6144}, [6144]),
        (400, {"message": json.dumps({"error": {"message": LLAMA_OVERFLOW}})}, [6144]),
        (500, {"message": "Context size has been exceeded."}, []),
        (400, {"message": "the prompt is longer than the context length currently available to the model"}, []),
        (429, {"message": f"Request too large {TOKENS_PER_MINUTE} Requested 41877."}, [30000]),
        (400, wrap_upstream_error("prompt is too long: 215301 tokens > 200000 maximum"), [200000]),
    ],
)
async def test_overflow_is_recognized_with_its_limit(server, client, status, fields, expected_limits):
    error = await get_error(server, client, status, fields)
    assert isinstance(error, ContextOverflowError)
    assert error.token_limits == expected_limits


@pytest.mark.parametrize(
    ("status", "fields", "expected_type", "expected_commands"),
    [
        (429, {"message": f"Rate limit reached {TOKENS_PER_MINUTE} Used 29000"}, ModelUnavailableError, []),
        (403, {"message": "Input was flagged", "metadata": {"reasons": ["violence"]}}, RefusalError, []),
        (403, {"message": "Key disabled"}, ModelUnavailableError, [SET_KEY_COMMAND]),
        (400, {"message": "Invalid prompt", "code": "invalid_prompt"}, RefusalError, []),
        (400, {"message": "Bad", "details": [{"reason": "API_KEY_INVALID"}]}, ModelUnavailableError, [SET_KEY_COMMAND]),
        (400, {"message": "gemma:2b does not support tools"}, RequestRejectedError, []),
    ],
)
async def test_error_is_mapped_with_its_cause(server, client, status, fields, expected_type, expected_commands):
    error = await get_error(server, client, status, fields)
    assert type(error) is expected_type
    assert not error.is_transient
    assert fields["message"] in error.cause
    assert error.remediation
    assert re.findall("`(.*?)`", error.remediation) == expected_commands


@pytest.mark.parametrize(
    ("status", "fields", "expected_type", "upstream_text"),
    [
        (
            400,
            wrap_upstream_error("Invalid `signature` in `thinking` block"),
            StaleReasoningError,
            "Invalid `signature`",
        ),
        (
            502,
            {"message": "Provider returned error", "metadata": {"raw": "no GPUs"}},
            ModelUnavailableError,
            "error: no GPUs",
        ),
    ],
)
async def test_upstream_error_is_mapped_with_its_cause(server, client, status, fields, expected_type, upstream_text):
    error = await get_error(server, client, status, fields)
    assert type(error) is expected_type
    assert error.is_transient
    assert upstream_text in error.cause


def test_authentication_error_is_recognized_with_any_status():
    error = exceptions.ModelHTTPError.for_category(
        exceptions.ModelAuthenticationError, status_code=400, model_name="gemini", body={"error": {"message": "No"}}
    )
    assert SET_KEY_COMMAND in map_error(error, "gemini", 300).remediation


def test_daily_quota_waits_until_midnight_pacific_time():
    violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}
    body = {"error": {"message": "Quota exceeded", "details": [{"violations": [violation]}]}}
    error = exceptions.ModelHTTPError.for_category(
        exceptions.ModelQuotaExceededError, status_code=429, model_name="gemini", body=body
    )
    with time_machine.travel(datetime(2027, 2, 3, 21, 30, tzinfo=ZoneInfo("America/Los_Angeles")), tick=False):
        mapped = map_error(error, "gemini", 300)
    assert mapped.retry_after == 2.5 * 3600
    assert "harken resume" in mapped.remediation
    credit_error = exceptions.ModelHTTPError(status_code=402, model_name="gemini")
    assert mapped.remediation != map_error(credit_error, "gemini", 300).remediation
