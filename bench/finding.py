"""Measure skill search: recall on ToolE, then search time and request size with 10,000 skills.

HARKEN_DATASETS=DIRECTORY python -m bench.finding
"""

import json
import os
import random
import tempfile
from contextlib import closing
from pathlib import Path

from bench.figures import compute_percentile, time_call
from tests.support.daemon import Harken
from tests.support.model import ScriptedModel


def main():
    dataset_directory = Path(os.environ["HARKEN_DATASETS"], "toole")
    tools = json.loads((dataset_directory / "tools.json").read_text("utf-8"))
    queries = [json.loads(line) for line in (dataset_directory / "queries.jsonl").read_text("utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as directory, closing(ScriptedModel()) as model:
        harken = Harken(directory, model)
        harken.use_embedder()
        for name, description in tools.items():
            harken.write_skill(name, description=description)

        def search_skills(query):
            return [hit["name"] for hit in harken.call("search_skills", query=query, limit=5, timeout=None)]

        try:
            harken.start().call("skills")
            hit_count = sum(row["tool"] in search_skills(row["query"]) for row in queries)
            recall_percent = 100 * hit_count / len(queries)
            print(f"right tool in the top 5   {recall_percent:.1f}% of {len(queries):,} queries (target 80)")
            harken.stop()
            rng = random.Random(1)
            vocabulary = " ".join(tools.values()).split()
            for number in range(10_000 - len(tools)):
                harken.write_skill(f"skill-{number}", description=" ".join(rng.choices(vocabulary, k=20)))
            harken.start().call("skills", limit=1, timeout=None)
            print(f"first search of 10,000    {time_call(search_skills, 'weather'):.0f} s, which embeds them")
            durations = [time_call(search_skills, row["query"]) for row in queries[:500]]
            print(f"search, p95               {1000 * compute_percentile(durations, 0.95):.1f} ms (target 20)")
            harken.ask("hi")
            print(f'request for "hi"          {len(model.requests[0].raw):,} characters (target 8,000)')
        finally:
            harken.stop()


if __name__ == "__main__":
    main()
