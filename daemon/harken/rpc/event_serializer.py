"""Convert the worker's run events to their JSON form."""

from harken.common.run_events import (
    OperationFinished,
    ProgressEvent,
    ResponseDelayed,
    RunReleased,
    TextDelta,
    TextRetracted,
)
from harken.rpc.schemas.events import RunEvent


def serialize_run_event(event: ProgressEvent) -> RunEvent:
    """Return the parameters of the `event` notification that carries `event`."""
    match event:
        case TextDelta():
            return {"kind": "said", "run": event.run_id, "text": event.text}
        case TextRetracted():
            return {"kind": "retracted", "run": event.run_id}
        case ResponseDelayed():
            return {"kind": "waits", "run": event.run_id, "text": event.text}
        case OperationFinished():
            return {
                "kind": "did",
                "run": event.run_id,
                "operation": event.operation,
                "status": event.status,
                "receipt": event.receipt,
            }
        case RunReleased():
            return {"kind": "stopped", "run": event.run_id}
