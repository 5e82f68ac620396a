"""Which rejections of the trace collector are retried."""

import json
import re

from tests.support.notices import wait_for_recovery


def test_retryable_batch_is_resent_and_rejected_batch_is_skipped(harken, site):
    statuses = [503, 400, 200]
    trace_ids = []

    def receive_batch(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        trace_ids.append({span["traceId"] for span in body["resourceSpans"][0]["scopeSpans"][0]["spans"]})
        return statuses.pop(0), {}, "{}"

    site.pages["/v1/traces"] = receive_batch
    harken.configure(f'[traces]\nurl = "{site.url}"')
    harken.start().wait_for_heartbeat("traces")
    harken.ask("first")
    assert "HTTP 400" in harken.wait_for_heartbeat("traces", "failed")["detail"]
    harken.ask("second")
    wait_for_recovery(harken, "traces")
    first_attempt, second_attempt, next_batch = trace_ids
    assert first_attempt == second_attempt and first_attempt.isdisjoint(next_batch)
    assert re.search(r"\[1\].*HTTP 400", harken.log)  # The ids of the skipped runs, and the cause.
