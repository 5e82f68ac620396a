"""The query loop that `memory search` and `skills search` share."""

import sys
from argparse import Namespace
from collections.abc import Callable

from harken.cli.output import print_json


def run_queries[RowT](
    arguments: Namespace, search: Callable[[str], list[RowT]], print_rows: Callable[[list[RowT]], None]
) -> None:
    """Call `search` with `arguments.query`, and print the rows with `print_rows`, or as JSON for `--json`.

    If the query is `-`, read one query per line from standard input, and print one JSON array per line.
    """
    if arguments.query == ["-"]:
        for line in sys.stdin:
            print_json(search(line.strip()))
    else:
        rows = search(" ".join(arguments.query))
        if arguments.json:
            print_json(rows)
        else:
            print_rows(rows)
