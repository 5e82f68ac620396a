"""Send one message through Apprise. This runs as a `ScriptFunction`, so it must import nothing of Harken."""

from typing import Any, Literal
from unittest.mock import patch

import apprise
import requests
from urllib3.exceptions import MaxRetryError

GATEWAY_TIMEOUT_STATUSES = (504, 524)

type SendStatus = Literal["ok", "unknown_url", "failed", "unconfirmed"]


def send_message(url: str, title: str, body: str, duplicate_marker: str) -> SendStatus:
    """Send to `url`, or with an empty `body` only check that Apprise knows it.

    `duplicate_marker` is put before each part of the message whose title does not show it.
    """
    service = apprise.Apprise.instantiate(url)
    if service is None:
        return "unknown_url"
    if not body:
        return "ok"
    service.overflow_mode = apprise.OverflowMode.SPLIT
    if duplicate_marker:  # some services define the limit as a read-only property
        type(service).body_maxlen = service.body_maxlen - len(duplicate_marker) - 1
    # Apprise reports only success or failure, so the parts and the HTTP requests are observed on their way.
    part_results: list[bool] = []
    has_lost_response: list[bool] = []
    send_part = service.send
    send_request = requests.Session.send

    def observe_part(body: str, title: str = "", **options: Any) -> bool:
        if duplicate_marker and duplicate_marker not in title and duplicate_marker not in body:
            body = f"{duplicate_marker} {body}"
        part_results.append(bool(send_part(body=body, title=title, **options)))
        return part_results[-1]

    def observe_request(session: requests.Session, request: Any, **options: Any) -> requests.Response:
        try:
            response = send_request(session, request, **options)
        except requests.RequestException as error:
            # requests wraps in MaxRetryError what fails before the request is written: DNS, TCP, TLS or the proxy.
            has_lost_response.append(not any(isinstance(cause, MaxRetryError) for cause in error.args))
            raise
        has_lost_response.append(response.status_code in GATEWAY_TIMEOUT_STATUSES)
        return response

    with patch.object(service, "send", observe_part), patch.object(requests.Session, "send", observe_request):
        is_delivered = apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    if is_delivered:
        return "ok"
    is_unobserved = not has_lost_response  # the service does not use HTTP
    return "unconfirmed" if any(part_results) or any(has_lost_response) or is_unobserved else "failed"
