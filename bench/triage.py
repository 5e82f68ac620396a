"""Measure how the bundled inbox triage classifies model-labelled mails, with the embedded model and a real Dovecot.

`python -m bench.triage` uses the 100 evaluation mails; `--tune` uses those that the prompt was tuned on.
Needs `harken model use local` to have been run once.
"""

import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot, build_mail

ROOT = Path(__file__).parent.parent
HEADERS = {
    "-": {},
    "list": {"List_Unsubscribe": "<mailto:leave@lists.example>"},
    "auto": {"Auto_Submitted": "auto-replied"},
}


def load_labelled_mails(name):
    """Yield (is_urgent, mail) for each line of the labelled file `name`."""
    lines = (ROOT / "bench/labelled" / name).read_text("utf-8").splitlines()
    for label, headers, sender, subject, text in (line.split(" | ") for line in lines if not line.startswith("#")):
        yield label == "urgent", build_mail(subject, text.replace("\\n", "\n"), sender, **HEADERS[headers])


def classify_mails(mails):
    """Deliver `mails`, and return their verdicts in order and the seconds between consecutive model verdicts."""
    with closing(Dovecot()) as dovecot, tempfile.TemporaryDirectory() as directory:
        harken = Harken(directory)
        harken.use_local_model(f'[budget]\ntime = "2h"\n{dovecot.table()}')
        skill = (ROOT / "skills/inbox-triage/SKILL.md").read_text("utf-8")
        without_drafts = re.sub(r"(?m)^    after:\n.*\n", "", skill.replace("[digest, run]", "digest"))
        (harken.home.skills / "inbox-triage.md").write_text(without_drafts)

        def list_verdicts_if_complete():
            rows = harken.call("verdicts", limit=1000)
            is_complete = len(rows) == len(mails) and all(row["category"] for row in rows)
            return rows if is_complete else None

        try:
            harken.start().wait_for_heartbeat("mail")
            for message in mails:
                dovecot.deliver(message)
            while not (verdicts := list_verdicts_if_complete()):
                assert not harken.list_notices("health"), harken.list_notices("health")
                time.sleep(2)
            timestamps = harken.execute_sql("SELECT created FROM steps WHERE kind = 'decision' ORDER BY id")
            return verdicts, [end - start for (start,), (end,) in pairwise(timestamps)]
        finally:
            harken.stop()


def main():
    labels, mails = zip(*load_labelled_mails("mails-tuning.txt" if "--tune" in sys.argv else "mails.txt"), strict=True)
    verdicts, _ = classify_mails(mails)
    counts = Counter()
    for is_urgent, verdict in zip(labels, verdicts, strict=True):
        is_notified = "tell" in verdict["outcomes"]
        counts[is_urgent, is_notified] += 1
        if is_notified != is_urgent:
            print(f"{'Missed' if is_urgent else 'Interrupted'}: {verdict['summary']}")
            print(f"    {verdict['category']}, by {verdict['judge']}: {verdict['reason']}")
    print(f"Urgent mails missed: {counts[True, False]} of {sum(labels)}")
    print(f"Other mails that interrupted: {counts[False, True]} of {len(labels) - sum(labels)}")
    print(f"Sorted by: {dict(Counter(verdict['judge'] for verdict in verdicts))}")


if __name__ == "__main__":
    main()
