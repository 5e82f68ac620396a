"""Measure how the embedded model handles the owner's replies to notices, on fictional, model-labelled mails.

Needs `harken model use local` to have been run once. Takes about eight minutes on two cores.
"""

import re
import tempfile
import time

from bench.figures import format_distribution
from tests.support.daemon import Harken
from tests.support.dovecot import Dovecot, build_mail
from tests.support.smtp import Smtp

# Sender, subject and text; then each reply, with a pattern for its answer, its receipts or the approval it asks for.
MAILS = {
    (
        "Garage Ott <desk@garage.example>",
        "Your car is ready",
        "The brake pads and the left headlight are replaced. The total is 312 euros, by card only. You can collect the "
        "car until 18:00 on weekdays, at the back entrance in Mill Lane.",
    ): {
        "Where do I go?": "Mill Lane",
        "Can I pay cash?": "card",
        "tell them I'll come on Monday": r"To: desk@garage.*Monday",
    },
    (
        "Ms Adler <adler@school.example>",
        "Class trip",
        "Class 4b visits the science museum on 3 February. The bus leaves at 8:15 and is back at 15:30. Children need "
        "a packed lunch and 6 euros. Please tell me by 25 January whether Nora may come.",
    ): {
        "what time are they back": "15:30|3:30",
        "Reply that Nora may come": r"To: adler@school.*Nora (may|can|is|will)",
    },
    (
        "Parcel Desk <noreply@parcel.example>",
        "We missed you",
        "Your parcel from Teahouse waits at the kiosk at 14 Station Road until 20 January. The pick-up code is 7731. "
        "Bring an identity card.",
    ): {
        "What's the code?": "7731",
        "How heavy is it?": r"\bnot\b|n['’]t|\bno\b|unknown",
        "archive it": "Move .* to Archive",
    },
    (
        "Ivo <ivo@mail.example>",
        "Dinner?",
        "Would you come for dinner on Saturday at seven? Petra is coming too. No need to bring wine, but a dessert "
        "would be lovely.",
    ): {
        "Who else is coming?": "Petra",
        "Draft a reply saying I can't make it": "✓ Draft",
        "thanks": "welcome|[Aa]ll right",
    },
    (
        "City Water <billing@water.example>",
        "Annual statement",
        "You used 96 cubic metres last year, against 81 the year before. The balance of 58.40 euros will be debited "
        "on 1 February. From March the monthly instalment is 34 euros. Your customer number is 550-218.",
    ): {
        "How much water did we use?": "96",
        "and my customer number?": "550-218",
        "What will the instalment be?": "34",
    },
    (
        "Dr Sato's practice <front@dental.example>",
        "Your appointment has moved",
        "Dr Sato is away on the 18th, so your check-up is now on 21 January at 16:20, in room 3. Please bring your "
        "insurance card. If you cancel less than 24 hours before, we charge 40 euros.",
    ): {
        "why did they move it": "away",
        "Is there a fee for cancelling?": "40",
        "Answer: that works for me": r"To: front@dental.*works",
        "remind me tomorrow at 8am": "✓ Reminder.*08:00",
    },
    (
        "Rail Club <news@rail.example>",
        "Winter offers",
        "Until the end of February members travel to the coast for 19 euros. Use the code FROST19 at checkout. The "
        "offer excludes Fridays. Bicycles travel free.",
    ): {
        "Does it work on a Friday?": r"\b[Nn]o\b|exclude|not",
        "Which platform does it leave from?": r"\bnot\b|n['’]t|unknown",
        "ok good to know": r"^(?!.*FROST)",
        "please forward it to ivo@mail.example": r"To: ivo@mail.*FROST19",
    },
}


def send_reply(harken, notice, reply):
    """Send `reply` to `notice`, deny any approval that is then open, and return the output that the owner sees."""
    result = harken.run_cli("reply", notice["id"], reply, exit_code=None, timeout=600)
    for approval in harken.list_notices("approval"):
        if approval["open"]:
            harken.run_cli("deny", approval["id"], timeout=600)
    return f"{result.stdout}{result.stderr}".strip()


def main():
    dovecot = Dovecot()
    with dovecot.connect() as client:
        client.create_folder("Archive")
        client.create_folder("Drafts")
    smtp = Smtp(dovecot)
    correct_count = 0
    durations = []
    with tempfile.TemporaryDirectory() as directory:
        harken = Harken(directory)
        harken.use_local_model(smtp.table())
        harken.write_skill("post", "Tell me in one sentence what the mail wants.", wake={"mail": "all"})
        try:
            # Warm up, so that the first evaluation of the instructions is not timed.
            harken.start().run_cli("ask", "hi", timeout=600)
            for (sender, subject, text), replies in MAILS.items():
                dovecot.deliver(build_mail(subject, text, sender))
                notice = harken.wait_for_notice(f"post: {subject}", timeout=300)
                forbidden_texts = (notice["body"], "he owner")
                for reply, pattern in replies.items():
                    started_at = time.monotonic()
                    output = send_reply(harken, notice, reply)
                    durations.append(time.monotonic() - started_at)
                    has_forbidden_text = any(forbidden in output for forbidden in forbidden_texts)
                    is_correct = bool(re.search(pattern, output, re.DOTALL)) and not has_forbidden_text
                    correct_count += is_correct
                    label = "right" if is_correct else "WRONG"
                    print(f"{label} {durations[-1]:3.0f} s  {reply}  ->  {output!r}", flush=True)
        finally:
            harken.stop()
            smtp.close()
            dovecot.close()
    print(f"{correct_count} of {len(durations)} replies were served, in {format_distribution(durations)} s")


if __name__ == "__main__":
    main()
