"""Measure how well the embedded model extracts facts from model-labelled conversations.

    python -m bench.memory_consolidation [conversations-tuning]

Needs `harken model use local` to have been run once. Takes about ten minutes on two cores.
"""

import asyncio
import re
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

from bench.memory_sets import LABELLED_DIRECTORY
from harken.common.home import Home
from harken.config import ModelSettings
from harken.models.factory import connect_model
from harken.models.model import InvalidReplyError
from harken_memory import Memories, Memory, consolidation


def matches_label(label, fact):
    """Return whether the regular expression `label` occurs in the text of `fact`, ignoring case."""
    return bool(re.search(label, fact.text, re.I))


def score_conversation(conversation, previous_facts, current_facts, counts):
    """Compare the change from `previous_facts` to `current_facts` with the labels, print it, and update `counts`.

    A new fact counts for the labels that no earlier fact matched. A fact with no such label is junk or a duplicate.
    """
    added_facts = [fact for fact in current_facts if fact.id not in {previous.id for previous in previous_facts}]
    ended_facts = [fact for fact in previous_facts if fact.id not in {current.id for current in current_facts}]
    expected_labels = list(conversation.get("facts", []))
    allowed_labels = list(conversation.get("may", []))
    repeat_labels = conversation.get("repeats", [])
    # A repetition that supersedes the existing fact leaves no duplicate.
    allowed_labels += [label for label in repeat_labels if any(matches_label(label, fact) for fact in ended_facts)]
    for fact in added_facts:
        lasting_labels = [label for label in expected_labels if matches_label(label, fact) and fact.until is None]
        candidate_labels = [label for label in (*allowed_labels, *expected_labels) if matches_label(label, fact)]
        matched_labels = lasting_labels or candidate_labels[:1]
        expected_labels = [label for label in expected_labels if label not in lasting_labels]
        if not lasting_labels:
            allowed_labels = [label for label in allowed_labels if label not in matched_labels]
        counts.update(kept=1, junk=not matched_labels)
        print(f"    + {fact.text}{' (passing)' if fact.until else ''}{'' if matched_labels else '  JUNK'}")
    counts.update(lasting=len(conversation.get("facts", [])), missed=len(expected_labels))
    corrections = conversation.get("ends", [])
    missed_corrections = [label for label in corrections if not any(matches_label(label, fact) for fact in ended_facts)]
    counts.update(corrections=len(corrections), missed_corrections=len(missed_corrections))
    for fact in ended_facts:
        is_wrong = not any(matches_label(label, fact) for label in (*corrections, *repeat_labels))
        counts.update(wrongly_superseded=is_wrong)
        print(f"    - {fact.text}{'  WRONGLY' if is_wrong else ''}")
    for label in (*expected_labels, *missed_corrections):
        print(f"    MISSED {label}")


async def evaluate_dataset(name, decide, directory):
    """Consolidate the labelled conversations `name` with `decide` in a database in `directory`, and print scores."""
    data = tomllib.loads((LABELLED_DIRECTORY / f"{name}.toml").read_text("utf-8"))
    counts = Counter()
    async with Memories.open(directory / "memory.db") as memories:
        for text in data["known"]:
            await memories.remember(text, scope="user", source="known")
        await memories.indexer.wait_until_indexed()
        for number, conversation in enumerate(data["conversations"]):
            print(" / ".join(conversation["says"]), flush=True)
            previous_facts = await memories.list_newest(["user"])
            for turn, text in enumerate(conversation["says"]):
                await memories.store_turns([Memory(text, "user", f"{number}:{turn}", "turn", str(number), "owner")])
            while backlog := await consolidation.get_backlog(memories):
                try:
                    await consolidation.consolidate_memory(memories, backlog.next_memory, decide)
                except consolidation.InvalidAnswerError as error:
                    print(f"    {error}")
            score_conversation(conversation, previous_facts, await memories.list_newest(["user"]), counts)
    print(f"\n{len(data['conversations'])} conversations")
    print(f"lasting facts kept: {counts['lasting'] - counts['missed']} of {counts['lasting']}")
    print(f"junk or duplicates: {counts['junk']} of {counts['kept']} kept")
    applied_count = counts["corrections"] - counts["missed_corrections"]
    print(f"corrections that superseded: {applied_count} of {counts['corrections']}")
    print(f"true facts that were superseded: {counts['wrongly_superseded']}")


async def main(directory):
    model = await connect_model(Home(directory).create(), ModelSettings(name="local"))
    usages = []
    started_at = time.monotonic()

    async def decide(question, output_type):
        try:
            return await model.request_structured_answer(question, output_type, usages.append)
        except InvalidReplyError as error:
            raise consolidation.InvalidAnswerError(error.cause) from None

    try:
        await evaluate_dataset(sys.argv[1] if sys.argv[1:] else "conversations", decide, directory)
    finally:
        await model.close()
    print(f"{len(usages)} calls in {time.monotonic() - started_at:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        asyncio.run(main(Path(temporary_directory)))
