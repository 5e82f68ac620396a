"""Measure the cacheable prefix of requests, and the overhead of a step, in a 300-step run with 200,000 tokens."""

import json
import os
import statistics
import tempfile
from contextlib import closing
from itertools import pairwise

from tests.support import long_run
from tests.support.daemon import Harken
from tests.support.model import ScriptedModel

STEP_COUNT = 300


def main():
    with tempfile.TemporaryDirectory() as directory, closing(ScriptedModel()) as model:
        harken = Harken(directory, model)
        long_run.prepare_home(harken, 200_000, STEP_COUNT, file_size=6000)
        model.script = lambda request: long_run.choose_response(request, STEP_COUNT)
        try:
            assert harken.start().ask(long_run.GOAL)["state"] == "done"
        finally:
            harken.stop()
        timestamps = harken.execute_sql(
            "SELECT created, data ->> '$.metadata.asked' FROM steps WHERE kind = 'response'"
        )
    prompts = [json.dumps([request.json["tools"], request.messages]) for request in model.requests]
    shared_length = sum(len(os.path.commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071 - These are not paths.
    shared_percent = 100 * shared_length / sum(map(len, prompts))
    print(f"request bytes that are a prefix of the last    {shared_percent:.1f}% (target 90)")
    # The time from each response until the next request is passed to the model library.
    overheads = [requested_at - created_at for (created_at, _), (_, requested_at) in pairwise(timestamps)]
    early_ms, late_ms = (1000 * statistics.median(sample) for sample in (overheads[5:15], overheads[-10:]))
    overhead_text = f"{early_ms:.1f} and {late_ms:.1f} ms"
    print(f"Harken's own time a step, at 10 and at {STEP_COUNT}       {overhead_text} (target: within twice)")


if __name__ == "__main__":
    main()
