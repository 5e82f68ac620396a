"""The owner's words in and next to a quotation are kept, and changes by a mail program are not taken for them."""

import html
import random
import unicodedata

import pytest

from harken.common.errors import HarkenError
from harken.common.sent_notice import SentNotice
from harken.integrations.mail import reply_parser
from tests.integrations.mail.test_replies import NOTICE, QUOTATIONS, SENDER, SUBJECT, TEXT, read_reply, wrap_text

ATTRIBUTION = f"On Mon, 11 Jan 2027 at 08:15, {SENDER} wrote:"
OWNER_ATTRIBUTION = "On Mon, 11 Jan 2027 at 08:40, Anna Berg <anna@example.org> wrote:"
URL = "https://lettings.example/visit?id=7"


def build_quotation(text, width=70):
    return f"{ATTRIBUTION}\n{wrap_text(text, '> ', width)}"


@pytest.mark.parametrize(
    ("edited_text", "expected"),
    [
        (TEXT.replace("at 14,", "at 16,"), "16,"),
        (TEXT.replace("at 14,", "at 1.4,"), "1.4,"),
        (TEXT.replace("Friday", "~~Friday~~"), "~~Friday~~"),
        (TEXT.replace("him in.", "him in.Нет"), "in.Нет"),
        (TEXT.replace("him in.", "him in. 只有周五"), "只有周五"),
        (TEXT.replace("\n---", "\nno\n---"), "no"),
        (f"ask Bo first\n{TEXT}", "ask Bo first"),
        (f"{TEXT} 🛑", "🛑"),
        (f"{TEXT}\n\nonly if it is free", "only if it is free"),
        (f"{TEXT}\nnot yet\nThis email has been checked for viruses.", "not yet"),
        (f"{TEXT}\n--\nPostbox Ltd\n\nnot yet", "not yet"),
    ],
)
def test_words_typed_in_a_marked_quotation_are_kept(edited_text, expected):
    assert read_reply(f"yes\n\n{build_quotation(edited_text)}") == f"yes\n\n> {expected}"
    quotation_html = html.escape(edited_text).replace("\n", "<br>")
    reply_html = f"<p>yes</p>{html.escape(ATTRIBUTION)}<blockquote>{quotation_html}</blockquote>"
    assert read_reply(html_text=reply_html) == f"yes\n\n> {expected}"


def test_text_that_replaces_the_whole_quotation_is_kept():
    assert read_reply(f"yes\n\n{build_quotation('after payday')}").endswith("> after payday")


def test_random_insertion_is_the_only_text_that_remains():
    generator = random.Random(7)
    for _ in range(60):
        words = TEXT.split(" ")
        words.insert(generator.randint(0, len(words)), "unless")
        reply = build_quotation(" ".join(words), generator.randint(40, 90))
        assert read_reply(reply) == "> unless", reply


def test_notice_text_between_distant_edits_is_removed():
    edited_text = TEXT.replace("The engineer", "The plumber").replace("him in", "her in")
    assert read_reply(build_quotation(edited_text, 200)) == "> plumber … her"


@pytest.mark.parametrize(
    "displayed_text",
    [
        TEXT.replace("ü", "?"),
        TEXT.replace("ü", "u"),
        TEXT.encode().decode("cp1252"),
        unicodedata.normalize("NFD", "\ufeff" + TEXT.replace(" at", "\xa0at")),
        html.escape(TEXT),
        TEXT.replace("engineer", "engi\nneer").replace("visit?", "vi\nsit?"),
        TEXT.replace(URL, f"{URL} <\n{URL}>"),
        TEXT.replace(URL, f"{URL} [1]") + f"\n\nLinks:\n------\n[1] {URL}",
        TEXT.replace("agent@lettings.example", "agent@lettings.example <agent@lettings.example>"),
        TEXT.replace("agent@lettings.example", "agent@lettings.example [mailto:agent@lettings.example]"),
        f"WARNING: this message originated outside your company.\n\n{TEXT}",
        f"{TEXT}\n\n-- \nPostbox, the free mailbox\nwww.postbox.example",
        f"{TEXT}\n\n______________\n\nHosted by Postbox",
        f"{TEXT}\n\nThis email and any files sent with it are private. Delete it if you received it by mistake.",
        f"{TEXT}\n\n{OWNER_ATTRIBUTION}\n> Please book the inspection",
        f"{TEXT}\n\nFrom: Anna Berg <anna@example.org>\nSent: 8 January 2027\n\nPlease book the inspection",
    ],
)
def test_changes_by_mail_software_are_removed(displayed_text):
    assert read_reply(f"yes\n\n{build_quotation(displayed_text)}") == "yes"


@pytest.mark.parametrize(
    "history",
    [
        f"{OWNER_ATTRIBUTION}\n" + wrap_text(f"yes\n\n{build_quotation(TEXT)}", "> ", 200),
        wrap_text(f"{OWNER_ATTRIBUTION}\n\nyes\n\n{build_quotation(TEXT)}", "> ", 200),
        f"{OWNER_ATTRIBUTION}\n" + wrap_text(f"yes\n\n{QUOTATIONS['outlook']}", "> ", 200),
        f"From: Anna Berg <anna@example.org>\nTo: {SENDER}\nSubject: RE: {SUBJECT}\n\nyes\n\n{QUOTATIONS['outlook']}",
        f"{build_quotation(TEXT)}\n\n{build_quotation('Your parcel has left the depot.')}",
    ],
)
def test_earlier_mails_of_the_thread_are_removed(history):
    assert read_reply(history) == ""
    assert read_reply(f"no\n\n{history}") == "no"


@pytest.mark.parametrize(
    "own_line",
    [
        "after 3 May 2027, like Müller <m@example.com> wrote:",
        "Harken has to hold this until 3 May 2027:",
        "Harken has to hold this until 3 May 2027 at 9:30",
        "from 03.05.2027 09:30 at the earliest",
        "provided that the engineer does not turn up before 3 May 2027 at 9:30",
        "Deadline: 3 May 2027 9:30",
    ],
)
@pytest.mark.parametrize(
    "quotation",
    [wrap_text(TEXT, "> "), f"{SENDER} writes:\n{wrap_text(TEXT, '> ')}", f"From: {SENDER}\nSent: 1/9/27\n\n{TEXT}"],
)
def test_own_line_that_resembles_an_attribution_is_kept(own_line, quotation):
    assert read_reply(f"yes\n{own_line}\n{quotation}") == f"yes\n{own_line}"


@pytest.mark.parametrize("labels", [("Envoyé", "De", "À", "Objet"), ("Skickat", "Från", "Till", "Ämne")])
def test_header_block_that_starts_with_its_date_is_removed(labels):
    values = ("11 janvier 2027 à 08:15", SENDER, "anna@example.org", SUBJECT)
    header = "\n".join(f"{label}: {value}" for label, value in zip(labels, values, strict=True))
    assert read_reply(f"yes\n\n{header}\n{TEXT}") == "yes"
    assert read_reply("yes\n\n" + wrap_text(f"{header}\n{TEXT}", "> ", 200)) == "yes"


@pytest.mark.parametrize("style", ["gmail", "outlook"])
def test_signature_ends_at_the_quotation(style):
    signed_answer = "yes\n-- \nAnna Berg\n\nBoilers Ltd\n+44 113 496 0000"
    assert read_reply(f"{signed_answer}\n{QUOTATIONS[style]}") == "yes"
    assert read_reply(f"{signed_answer}\n{QUOTATIONS[style]}\nTuesday Only").endswith("Tuesday Only")


@pytest.mark.parametrize("condition", ["P.S. Tuesday Only", "\nbut ask Bo first"])
def test_condition_below_a_signature_is_kept(condition):
    assert read_reply(f"yes\n-- \nAnna\n{condition}").endswith(condition)


def test_pasted_draft_is_kept_whole():
    draft = "Hello Kim,\nthe choir meets in the small hall on Monday at seven, so bring the blue folder.\nBest, Anna"
    notice = SentNotice("Draft", f"{draft}\nReply to answer.", NOTICE.is_exact_answer)
    for reply in (draft, draft.replace("Monday", "Sunday"), f"Use this: {draft.replace('blue', 'red')}"):
        assert read_reply(reply, notice=notice) == reply


@pytest.mark.parametrize("last_line", ["Get Galaxy Pro", "Get Outlook", "Obtenir iPad", "Gmail herunterladen"])
def test_request_for_a_product_is_not_an_app_signature(last_line):
    assert read_reply(f"To do:\n{last_line}") == f"To do:\n{last_line}"


def test_unreadable_reply_raises_its_cause():
    with pytest.raises(HarkenError, match=r"text/plain.*binary"):
        reply_parser.parse_reply(b"Content-Type: text/plain\n\n" + bytes(range(32)) * 20, NOTICE)
