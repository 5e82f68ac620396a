"""The structured details of a notice, and their JSON form in the column `notices.data`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from harken.rpc.schemas.notices import NoticeDataJson
from harken.store.grants import Grant, deserialize_grant, serialize_grant


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalTerms:
    """What an approval notice asks the owner to allow."""

    grant: Grant | None  # What the answer "always" grants. None if the call can be allowed only once.
    is_persistent: bool  # Any yes creates `grant`.
    risk: str  # The lower-case name of a `Risk`.
    digest: str  # Identifies the request, or the version of a skill.


@dataclass(frozen=True, slots=True, kw_only=True)
class NoticeDetails:
    """What code needs to know about a notice. A field that has its default value is not stored."""

    approval: ApprovalTerms | None = None
    expires_at: float | None = None  # When the notice closes by itself.
    options: tuple[str, ...] | None = None  # The suggested answers to a question.
    resumes_run: bool = False  # A reply resumes the waiting run, and does not start a new one.
    is_answer: bool = False  # The notice is a run's answer to the owner's message.
    is_digest: bool = False
    is_network_failure: bool | None = None  # None unless the notice reports a failure.
    recovered_notice_ids: tuple[int, ...] = ()  # The failure notices that this recovery ends.
    budget_json: str | None = None  # The [budget] table under which a cap was reached.
    downtime_seconds: float | None = None
    bounce_status: str | None = None  # "failed" or "delayed".
    excluded_surface: str | None = None  # The surface that must not deliver the notice.
    live_links: tuple[str, ...] = ()  # The keys of the links that stay clickable in a tainted notice.


def serialize_notice_details(details: NoticeDetails) -> NoticeDataJson:
    """Return the stored JSON object of `details`, which is also the `data` field in `--json` output."""
    data: dict[str, object] = {}
    if terms := details.approval:
        data["grant"] = None if terms.grant is None else serialize_grant(terms.grant)
        data["standing"] = terms.is_persistent
        data["risk"] = terms.risk
        data["digest"] = terms.digest
    optional_values = {
        "lapses": details.expires_at,
        "options": None if details.options is None else list(details.options),
        "parks": details.resumes_run or None,
        "answer": details.is_answer or None,
        "digest": details.is_digest or None,
        "network": details.is_network_failure,
        "ends": list(details.recovered_notice_ids) or None,
        "budget": details.budget_json,
        "away": details.downtime_seconds,
        "bounce": details.bounce_status,
        "excluded_surface": details.excluded_surface,
        "links": list(details.live_links) or None,
    }
    data |= {key: value for key, value in optional_values.items() if value is not None}
    return cast("NoticeDataJson", data)


def deserialize_notice_details(data: Mapping[str, Any]) -> NoticeDetails:
    """Return the details that the stored JSON object `data` represents."""
    return NoticeDetails(
        approval=_deserialize_terms(data) if "standing" in data else None,
        expires_at=data.get("lapses"),
        options=tuple(data["options"]) if "options" in data else None,
        resumes_run=bool(data.get("parks")),
        is_answer=bool(data.get("answer")),
        is_digest=data.get("digest") is True,  # An approval stores a string under the same key.
        is_network_failure=data.get("network"),
        recovered_notice_ids=tuple(data.get("ends", ())),
        budget_json=data.get("budget"),
        downtime_seconds=data.get("away"),
        bounce_status=data.get("bounce"),
        excluded_surface=data.get("excluded_surface"),
        live_links=tuple(data.get("links", ())),
    )


def _deserialize_terms(data: Mapping[str, Any]) -> ApprovalTerms:
    return ApprovalTerms(
        grant=deserialize_grant(data["grant"]) if data.get("grant") else None,
        is_persistent=data["standing"],
        risk=data.get("risk", ""),
        digest=data.get("digest", ""),
    )
