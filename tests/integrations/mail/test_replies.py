import html
import random
import textwrap
from email.message import EmailMessage
from functools import partial

import pytest

from harken.common.sent_notice import SentNotice
from harken.integrations.mail import reply_parser
from harken.resident.exact_answers import is_exact_answer

SUBJECT = "Approve: Send a mail to Müller about the boiler inspection that is due before the end of the month"
TEXT = """Source: mail from agent@lettings.example
The engineer can come on Tuesday at 10 or on Friday at 14, and asks that somebody is at home to let him in.

yes
---
- Confirm at https://lettings.example/visit?id=7
From: Müller
Reply with just "yes" or "no"."""
NOTICE = SentNotice(SUBJECT, TEXT, partial(is_exact_answer, options=("Friday at 14",)))
SENDER = "Harken <me@example.org>"


def wrap_text(text, prefix="", width=60):
    lines = [textwrap.wrap(line, width, break_long_words=False) or [""] for line in text.split("\n")]
    return "\n".join(prefix + line for group in lines for line in group)


QUOTATIONS = {
    "gmail": f"On Sat, Jan 9, 2027 at 10:00 AM Harken <\nme@example.org> wrote:\n\n{wrap_text(TEXT, '> ')}",
    "wrapped date": f"Am Samstag, dem 9. Januar 2027 um 10:00 Uhr schrieb\n{SENDER}:\n{wrap_text(TEXT, '> ')}",
    "apple": f"> 2027/01/09 10:00、{SENDER}のメール:\n>\n{wrap_text(TEXT, '> ', 200)}",
    "thunderbird": f"W dniu 9.01.2027 o 10:00, Harken pisze:\n{wrap_text(TEXT, '> ', 30)}",
    "swahili": f"Tarehe 9 Januari 2027, {SENDER} aliandika:\n{wrap_text(TEXT, '>')}",
    "outlook": f"{'_' * 32}\nVon: {SENDER}\nGesendet: 9. Januar 2027\nAn: Anna\nBetreff: {SUBJECT}\n\n{TEXT}",
    "outlook wrapped": wrap_text(f"-----Alkuperäinen viesti-----\nLähettäjä: Harken\nAihe: {SUBJECT}\n\n{TEXT}"),
    "qq": f'--- 原始邮件 ---\n发件人: "Harken"<me@example.org>;\n收件人: Anna;\n主题: {SUBJECT}\n\n\n{TEXT}',
    "yahoo": f"    On Saturday, January 9, 2027, 10:00 AM, {SENDER} wrote:  \n \n {TEXT}",
    "gateway": f"From: {SENDER}\nSent: 9 January 2027\n\n" + TEXT.replace("ü", "?").replace("s://l", "s://scan/?u=l"),
    "bare copy": TEXT,
    "bare marks": wrap_text(TEXT, "> "),
}
OWN_TEXTS = [
    "yes",
    "Friday at 14",
    "Pack:\n- tent\n- stove\n\n--\nand the map",
    "Move it.\nFrom: Tuesday\nTo: Friday\nSubject: boiler",
    "First this\n________________\nthen that\n-- \nand one more thing",
    "Bo wrote on 3 May 2026:\n> never on Mondays\nso mind that",
    "> 100 pounds is too much",
    "Harken, about this:",
    "Thanks\nBest regards to Müller, tell him so",
    "Get a case for my iPhone",
    "Ask whether he can come on Tuesday at 10 or later",
    "周五可以，谢谢",
    "👍",
]


def read_reply(text=None, html_text=None, notice=NOTICE):
    message = EmailMessage()
    message["From"] = "Anna Berg <anna@example.org>"
    message["To"] = SENDER
    if text is not None:
        message.set_content(text, cte="base64")
    if html_text is not None:
        message.add_alternative(html_text, subtype="html")
    return reply_parser.parse_reply(message.as_bytes(), notice)[0]


@pytest.mark.parametrize("style", QUOTATIONS)
def test_own_text_is_kept_above_and_below_the_quotation(style):
    quotation = QUOTATIONS[style]
    assert read_reply(quotation) == ""
    for own_text in OWN_TEXTS:
        assert read_reply(f"{own_text}\n\n{quotation}") == own_text
        assert read_reply(f"{quotation}\n\n{own_text}") == own_text


@pytest.mark.parametrize("style", QUOTATIONS)
def test_own_line_directly_above_the_quotation_is_kept(style):
    for own_text in ("yes", "Make it 12 May 2027 at 9:30", "To: York"):
        assert read_reply(f"{own_text}\n{QUOTATIONS[style]}") == own_text


def test_random_inline_answers_are_kept_in_order():
    generator = random.Random(15)
    for _ in range(60):
        prefix = generator.choice(["> ", ""])
        lines = [wrap_text(line, prefix, generator.randint(30, 90)) for line in TEXT.split("\n")]
        answers = generator.sample(["Not then.", "Fine by me", "只有周五", "1) call first"], 2)
        for index, answer in zip(sorted(generator.sample(range(1, 8), 2), reverse=True), answers[::-1], strict=True):
            lines.insert(index, answer)
        reply = "\n".join([f"From: {SENDER}\nSubject: {SUBJECT}\n", *lines])
        assert list(filter(None, read_reply(reply).split("\n"))) == answers, reply


@pytest.mark.parametrize(
    ("next_line", "answer"), [("The engineer", "The sooner the better"), ("\nyes", "Bo can let him in.")]
)
def test_inline_answer_that_shares_words_with_a_quoted_line_is_kept_whole(next_line, answer):
    assert read_reply(QUOTATIONS["outlook"].replace(next_line, f"{answer}\n{next_line}")) == answer


@pytest.mark.parametrize("style", ["outlook", "yahoo", "bare copy"])
@pytest.mark.parametrize(
    "inserted_text",
    ["> an earlier mail, which the notice repeats", f"From: {SENDER}\nSent: 2027", f"In 2027, {SENDER} wrote:"],
)
def test_notice_that_contains_a_quotation_is_removed_whole(style, inserted_text):
    notice = SentNotice(SUBJECT, TEXT.replace("\nyes\n", f"\nyes\n{inserted_text}\n"), NOTICE.is_exact_answer)
    assert read_reply(QUOTATIONS[style].replace(TEXT, notice.text), notice=notice) == ""


def test_excerpt_above_an_unmarked_quotation_does_not_hide_it():
    assert read_reply(f"> The engineer can come on Tuesday\nGood.\n\n{QUOTATIONS['outlook']}") == "Good."


def test_answer_at_the_end_of_a_quoted_line_is_kept():
    assert read_reply(QUOTATIONS["outlook"].replace("let him in.", "let him in. Friday, please!")) == "Friday, please!"


def test_answer_that_repeats_a_deleted_line_is_kept():
    line = "- Confirm at https://lettings.example/visit?id=7"
    assert read_reply(f"> The engineer can come on Tuesday\n{line}") == line


def test_wrapped_line_without_its_quote_mark_is_quoted():
    assert read_reply("no\n\n" + wrap_text(TEXT, "> ", 200).replace("somebody is", "somebody\nis")) == "no"


def test_earlier_text_of_an_updated_notice_is_quoted():
    notice = SentNotice(SUBJECT, 'The server is down.\nReply with just "yes" or "no".', bool, is_mutable=True)
    assert read_reply(f"Why?\n\n{QUOTATIONS['outlook']}", notice=notice) == "Why?"


@pytest.mark.parametrize(
    "template",
    [
        "<div>{own}</div><br><div>On Sat, 9 Jan 2027, Harken "
        "&lt;<a href='mailto:me@example.org'>me@example.org</a>&gt; "
        "wrote:</div><blockquote>{quote}</blockquote>",
        "<p>{own}</p><hr><div><b>De :</b> Harken &lt;me@example.org&gt;<br>"
        "<b>Objet :</b> {subject}</div><div>{quote}</div>",
        "{own}<table><tr><th>From<td>Harken&lt;me@example.org&gt;<tr><th>Subject<td>{subject}</table>{quote}",
    ],
)
def test_html_only_reply(template):
    quote = html.escape(TEXT).replace("\n", "<br>")
    for own_html, expected in (("Yes", "Yes"), ("Buy<ul><li>tea<li>jam</ul>", "Buy\n\n- tea\n- jam")):
        assert read_reply(html_text=template.format(own=own_html, quote=quote, subject=SUBJECT)) == expected


@pytest.mark.parametrize(
    "signature",
    [
        "Sent from my iPhone",
        "Von meinem iPad gesendet",
        "发自我的iPhone",
        "Wysłane z iPhone'a",
        "Get Outlook for Android<https://aka.ms/AAb9ysg>",
        "Sent from my Samsung Galaxy S24 smartphone.",
        "-- \nAnna Berg\nHead of Boilers",
        "Thanks,\nAnna",
        "On Monday, Harken wrote:",
    ],
)
def test_answer_above_a_signature_stands_alone(signature):
    for answer in ("Yes.", "Friday at 14", "snooze 2h"):
        assert read_reply(f"{answer}\n\n{signature}") == answer
        if not signature.endswith(":"):
            assert read_reply(f"{answer}\n{signature}\n\n{QUOTATIONS['gmail']}") == answer


def test_signature_that_the_html_marks_is_removed_from_an_answer():
    assert read_reply("yes\n\nA. Berg, Ltd", 'yes<div id="Signature">A. Berg, Ltd</div>') == "yes"


@pytest.mark.parametrize(
    "condition", ["but not before five", "--\nonly the first", "not from my iPhone", "Thanks\nNot yet"]
)
def test_condition_after_yes_is_kept(condition):
    assert read_reply(f"yes\n\n{condition}\n\n{QUOTATIONS['apple']}") == f"yes\n\n{condition}"


def test_files_past_the_limit_are_reported():
    message = EmailMessage()
    message.set_content("Receipts")
    for number in range(12):
        message.add_attachment(b"x", "image", "png", filename=f"{number}.png")
    text, files = reply_parser.parse_reply(message.as_bytes(), NOTICE)
    assert len(files) == 10 and "first 10 of its 12 files" in text


def test_public_replies_lose_their_history_without_the_sent_text(datasets):
    for file in (datasets / "replies").glob("*.txt"):
        text = read_reply(file.read_text(), notice=None)
        assert text and "wrote:" not in text and "\n>" not in text and "Sent from my iPhone" not in text, file.name
