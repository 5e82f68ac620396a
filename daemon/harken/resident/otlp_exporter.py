"""Export each ended run as an OpenTelemetry trace in OTLP JSON. Traces contain names, times and counts, but no text."""

import hashlib
import logging
import time
from collections.abc import Mapping

from harken.common.errors import HarkenError
from harken.parts.part import Part
from harken.rpc.schemas.timeline import RunTimeline
from harken.store import flags, runs, timeline
from harken.surfaces import http
from harken.triggers.intake import Intake

log = logging.getLogger(__name__)

# OTLP lists 429, 502, 503 and 504 as retryable. A 408 means that the collector did not receive the request.
RETRYABLE_STATUSES = (408, 429, 502, 503, 504)
_ERROR_STATUS = {"code": 2}
_ROOT_SPAN_ID = 1

type AttributeValue = str | int | float | None
type JsonObject = dict[str, object]


def create_trace_exporters(intake: Intake) -> list[TraceExporter]:
    """Return a list with one exporter if `traces.url` is configured, and an empty list otherwise."""
    url = intake.config.traces.url
    return [TraceExporter(intake, url)] if url else []


class TraceExporter(Part):
    """The component that posts ended runs to the collector at `url`, resuming from a stored cursor."""

    failure_grace_seconds = 30
    uses_network = True

    def __init__(self, intake: Intake, url: str) -> None:
        super().__init__("traces")
        self.settings = self._url = url.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._intake = intake
        self._rejection: str | None = None  # The reason, if the latest batch was rejected.

    def on_store_changed(self) -> None:
        self.signal.set()

    async def run(self) -> None:
        db = self._intake.db
        since = await flags.TRACED_UNTIL.get(db)
        if since is None:  # Stored before the first export, so that a retry of that export starts from the same run.
            since = time.time()
            async with db.write() as tx:
                await flags.TRACED_UNTIL.put(tx, since)
        while True:
            while ended_runs := await runs.list_runs_ended_after(db, since):
                self._rejection = await self._export_runs(ended_runs)
                since = ended_runs[-1].changed_at
                async with db.write() as tx:
                    await flags.TRACED_UNTIL.put(tx, since)
            if self._rejection:
                remediation = "Rejected traces are not sent again. Check [traces] and the collector's log."
                await self._intake.health.report_failure(self.name, self._rejection, remediation)
            else:
                await self._intake.health.beat(self.name, "Sending traces.")
            await self.signal.wait()

    async def _export_runs(self, batch: list[runs.Run]) -> str | None:
        """Send `batch`. Return the reason if it is rejected permanently, and raise HarkenError if it is retryable."""
        spans = []
        for run in batch:
            spans += _build_spans(await timeline.build_run_timeline(self._intake.db, run.id))
        resource_spans = {
            "resource": {"attributes": _encode_attributes({"service.name": "harken"})},
            "scopeSpans": [{"spans": spans}],
        }
        response = await http.send_request(self.name, "POST", self._url, json={"resourceSpans": [resource_spans]})
        cause = f"The collector answered HTTP {response.status_code}."
        if response.status_code in RETRYABLE_STATUSES:
            raise HarkenError(cause, "Check [traces].", is_transient=True)
        run_ids = [run.id for run in batch]
        if not response.is_success:
            log.warning("The traces of runs %s were dropped. %s", run_ids, cause)
            return cause
        if partial_success := http.parse_json_object(response).get("partialSuccess"):
            log.warning("The collector reported a partial success for runs %s: %.300s", run_ids, partial_success)
        return None


def _encode_attributes(values: Mapping[str, AttributeValue]) -> list[JsonObject]:
    value_keys = {str: "stringValue", int: "intValue", float: "doubleValue"}
    return [
        {"key": key, "value": {value_keys[type(value)]: value}} for key, value in values.items() if value is not None
    ]


def _build_spans(run: RunTimeline) -> list[JsonObject]:
    trace_id = hashlib.sha256(f"{run['id']} {run['created']}".encode()).hexdigest()[:32]

    def build_span(
        span_id: int, name: str, start: float, end: float, has_failed: bool, attributes: Mapping[str, AttributeValue]
    ) -> JsonObject:
        return {
            "traceId": trace_id,
            "spanId": f"{span_id:016x}",
            "name": name,
            "attributes": _encode_attributes(attributes),
            "startTimeUnixNano": str(int(start * 1e9)),
            "endTimeUnixNano": str(int(end * 1e9)),
            "parentSpanId": "" if span_id == _ROOT_SPAN_ID else f"{_ROOT_SPAN_ID:016x}",
            "status": _ERROR_STATUS if has_failed else {},
        }

    run_attributes: dict[str, AttributeValue] = {
        "harken.id": run["id"],
        "harken.trigger": run["trigger"],
        "harken.routine": run["routine"],
        "harken.outcome": run["outcome"],
        "harken.category": run["category"],
        "harken.dollars": run["dollars"],
    }
    has_failed = run["state"] == "failed"
    spans = [
        build_span(_ROOT_SPAN_ID, "invoke_agent harken", run["created"], run["changed"], has_failed, run_attributes)
    ]
    for span_id, entry in enumerate(run["entries"], _ROOT_SPAN_ID + 1):
        if entry["kind"] == "model":
            usage = {"gen_ai.usage.input_tokens": entry["input"], "gen_ai.usage.output_tokens": entry["output"]}
            start = entry["time"] - entry["seconds"]
            spans.append(build_span(span_id, f"chat {entry['name']}", start, entry["time"], False, usage))
        elif entry["kind"] == "call":
            name = f"execute_tool {entry['operation']}"
            end = entry["ended"] or run["changed"]
            status = entry["status"]
            spans.append(build_span(span_id, name, entry["time"], end, status != "ok", {"harken.status": status}))
    return spans
