"""Measure the embedded model's time to first token, and its time to classify one mail.

Needs `harken model use local` to have been run once. Takes about six minutes on two cores.
"""

import tempfile
import time

import psutil

from bench import triage
from bench.figures import format_distribution
from tests.support.daemon import Harken

QUESTIONS = ["Good morning", "Name a bird.", "What is 12 times 12?", "Which ocean is the largest?", "Name a colour."]
MAIL_COUNT = 16


def measure_first_token(harken, text):
    """Send `text`, and return the seconds until the first token of the response."""
    token_times = []

    def record_token_time(event):
        if event["kind"] == "said":
            token_times.append(time.monotonic())

    started_at = time.monotonic()
    harken.call("ask", text=text, timeout=600, on_event=record_token_time)
    return token_times[0] - started_at


def main():
    with tempfile.TemporaryDirectory() as directory:
        harken = Harken(directory)
        harken.use_local_model('[worker]\nidle = "5s"')
        try:
            resident = psutil.Process(harken.start().process.pid)
            print(f"first token in a new home   {measure_first_token(harken, 'hi'):.0f} s")
            warm_durations = [measure_first_token(harken, text) for text in QUESTIONS]
            print(f"first token, warm           {format_distribution(warm_durations)} s")
            cold_durations = []
            for text in QUESTIONS[:3]:
                harken.wait_until(lambda: not resident.children(), 120)
                cold_durations.append(measure_first_token(harken, text))
            print(f"first token from rest       {format_distribution(cold_durations)} s")
        finally:
            harken.stop()
    _, triage_durations = triage.classify_mails(
        [mail for _, mail in triage.load_labelled_mails("mails.txt")][:MAIL_COUNT]
    )
    print(f"a mail that the model sorts {format_distribution(triage_durations)} s")


if __name__ == "__main__":
    main()
