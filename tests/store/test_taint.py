import itertools
import random

import pytest

from harken.security.taint import Taint, deserialize_taint, is_local_only, merge_taints, serialize_taint
from harken.store import threads

MAIL = Taint("mail from a@example.org")
PAGE = Taint("a web page")
LOCAL_MAIL = Taint("mail in work", local_only=True)
LOCAL_FILE = Taint("/home/owner/diary.txt", local_only=True)


def test_random_taints_survive_a_round_trip():
    generator = random.Random(1)
    fragments = ["mail", " in ", "local only: ", ":", " ", "\n", "é", "日本"]
    for _ in range(500):
        source = "x" + "".join(generator.choices(fragments, k=generator.randrange(6)))
        taint = Taint(source, local_only=generator.random() < 0.5)
        assert deserialize_taint(serialize_taint(taint)) == taint


@pytest.mark.parametrize(
    ("label", "taint"), [(None, None), ("a web page", PAGE), ("local only: mail in work", LOCAL_MAIL)]
)
def test_stored_labels_keep_their_form(label, taint):
    assert deserialize_taint(label) == taint
    assert serialize_taint(taint) == label


def test_empty_label_is_no_taint():
    assert deserialize_taint("") is None


def test_merge_keeps_the_first_local_only_taint_or_else_the_first_taint():
    for sequence in itertools.product([None, MAIL, PAGE, LOCAL_MAIL, LOCAL_FILE], repeat=3):
        merged = merge_taints(merge_taints(sequence[0], sequence[1]), sequence[2])
        candidates = [*filter(is_local_only, sequence), *filter(None, sequence), None]
        assert merged == candidates[0], sequence


async def test_thread_taint_changes_only_to_become_local_only(tx):
    thread_id = await threads.create_thread(tx, "title")
    observed = []
    for taint in (MAIL, PAGE, LOCAL_MAIL, LOCAL_FILE, PAGE):
        await threads.add_taint(tx, thread_id, taint)
        observed.append((await threads.get_thread(tx, thread_id)).taint)
    assert observed == [MAIL, MAIL, LOCAL_MAIL, LOCAL_MAIL, LOCAL_MAIL]
    assert await threads.list_taints(tx) == {thread_id: LOCAL_MAIL}


async def test_shortened_and_redacted_taint_stays_local_only(tx, secret):
    thread_id = await threads.create_thread(tx, "title", taint=Taint(f"{secret}\n{'x' * 500}", local_only=True))
    taint = (await threads.get_thread(tx, thread_id)).taint
    assert taint.local_only
    assert secret not in taint.source
    assert len(serialize_taint(taint)) == 120
