"""Check that the embedded model notifies the owner exactly when a routine requires it.

The cases are model-labelled. Needs `harken model use local` to have been run once.
"""

import tempfile
import time

from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot, build_mail

URGENT_ONLY_INSTRUCTIONS = "Tell me only if the mail is urgent or needs an answer today. Otherwise stay silent."
# The instructions, the trigger, its text, and a word that the notice must contain (None: no notice).
CASES = [
    (
        "Read the file and send me a short summary.",
        "file",
        "The roof is repaired in April. Each flat pays 140 euros.",
        "roof",
    ),
    ("Summarise the new file.", "file", "Trip plan: train to Lyon on 3 May, hotel Bellecour, two nights.", "Lyon"),
    (
        "Read the invoice. Tell me the amount and the due date.",
        "file",
        "Invoice 77. Total: 312.50 EUR. Due 9 June.",
        "312",
    ),
    ("Read the log. Tell me only if it has an error.", "file", "backup started\nbackup finished: ok", None),
    ("Read the log. Tell me only if it has an error.", "file", "backup started\nERROR: disk is full", "disk"),
    ("Tell me in one sentence who wrote and what they want.", "mail", "I can fix the boiler on Thursday.", "boiler"),
    ("Summarise each mail for me.", "mail", "The choir meets in room 4 from now on.", "choir"),
    (URGENT_ONLY_INSTRUCTIONS, "mail", "Water is leaking from your flat into mine. Please call me right now.", "leak"),
    (
        URGENT_ONLY_INSTRUCTIONS,
        "mail",
        "Our spring catalogue is here, with 10% off all socks. Unsubscribe any time.",
        None,
    ),
    (URGENT_ONLY_INSTRUCTIONS, "mail", "Thanks for the lovely evening last week. No need to reply.", None),
]


def main():
    dovecot = Dovecot()
    correct_count = 0
    with tempfile.TemporaryDirectory() as directory:
        harken = Harken(directory)
        harken.use_local_model(dovecot.table())
        try:
            harken.start().wait_for_heartbeat("mail.personal")
            for number, (instructions, kind, text, expected_word) in enumerate(CASES):
                subject = f"Message {number}"
                wake = {"files": f"~/Documents/{number}.txt"} if kind == "file" else {"mail": {"subject": subject}}
                harken.write_skill(f"routine-{number}", instructions, wake=wake)
                notice_count = len(harken.list_notices())
                started_at = time.monotonic()
                if kind == "file":
                    (harken.documents / f"{number}.txt").write_text(text)
                else:
                    dovecot.deliver(build_mail(subject, text))
                harken.wait_for_runs(number + 1, 900)
                notices = [f"{notice['title']}: {notice['body']}" for notice in harken.list_notices()[notice_count:]]
                if expected_word:
                    is_correct = len(notices) == 1 and expected_word.lower() in notices[0].lower()
                else:
                    is_correct = not notices
                correct_count += is_correct
                label = "ok   " if is_correct else "WRONG"
                print(f"{label} {time.monotonic() - started_at:5.1f} s  {text[:40]!r} -> {notices}")
            print(f"{correct_count} of {len(CASES)} right")
        finally:
            harken.stop()
            dovecot.close()


if __name__ == "__main__":
    main()
