from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from harken.security.taint import Taint
from harken.store.notice_details import NoticeDetails
from harken.store.notices import Notice
from harken.surfaces.message import MAX_BODY_CHARS, TRUNCATION_SUFFIX, Message, compose_message

NOTICE = Notice(
    7, None, 1, 3, "message", "Look", "At https://shop.example/?q=1", None, NoticeDetails(), True, None, None, 0
)


def test_links_are_defanged_only_in_tainted_notices_of_runs():
    tainted_notice = replace(NOTICE, taint=Taint("a mail"))
    assert compose_message("id", [tainted_notice], 1).body == "At https[:]//shop[.]example/?q=1"
    assert compose_message("id", [NOTICE], 1).body == NOTICE.body
    assert compose_message("id", [replace(tainted_notice, run_id=None)], 1).body == NOTICE.body


@given(st.text(), st.integers(0, 400), st.none() | st.text())
def test_text_fits_max_bytes_and_keeps_its_hint(body, repeat_count, source):
    text = Message("id", "title", body * repeat_count, source, "harken reply 7").text(500)
    assert len(text.encode()) <= 500
    assert text.endswith("harken reply 7") and "\0" not in text


@given(st.text(max_size=200), st.integers(0, 400), st.none() | st.text())
def test_message_is_complete_exactly_if_its_text_is_not_truncated(body, max_bytes, source):
    message = Message("id", "title", body, source, "harken reply 7")
    assert message.is_complete_within(max_bytes) == (TRUNCATION_SUFFIX not in message.text(max_bytes))


def test_overlong_notice_is_incomplete_at_any_size():
    assert compose_message("id", [replace(NOTICE, body="x" * MAX_BODY_CHARS)], 1).is_complete_within(1 << 30)
    assert not compose_message("id", [replace(NOTICE, body="x" * (MAX_BODY_CHARS + 1))], 1).is_complete_within(1 << 30)
