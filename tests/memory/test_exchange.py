import json
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harken_memory import Memory, Refused, exchange

text_strategy = st.lists(
    st.sampled_from([*"ab \n-#*`é", "<!-- {} -->", "\n\n", "\n- x", "a\rb", "```", "|", "\u2028"]), max_size=12
).map("".join)
label_strategy = st.none() | text_strategy.filter(bool)
memory_strategy = st.builds(
    Memory,
    text=text_strategy.map(str.strip).filter(bool),
    scope=st.sampled_from(["user", "project:a b"]),
    source=text_strategy.filter(bool),
    kind=st.sampled_from(["fact", "turn"]),
    thread=label_strategy,
    speaker=label_strategy,
    time=st.integers(0, 2 << 30),
    until=st.none() | st.integers(1, 2 << 30),
    outside=st.booleans(),
)


def parse_memories(text, is_markdown=False):
    return [
        exchange.deserialize_memory(line, None, UTC)
        for line in exchange.read_records(text, "f", None, is_markdown=is_markdown)
    ]


@given(st.lists(memory_strategy, max_size=4))
def test_jsonl_and_markdown_round_trip(memories):
    lines = [exchange.serialize_memory(memory) for memory in memories]
    assert parse_memories("".join(json.dumps(line, ensure_ascii=False) + "\r\n" for line in lines)) == memories
    assert parse_memories("".join(exchange.format_markdown(lines)), is_markdown=True) == memories


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{oops", "JSON"),
        ("[" * 100_000, "JSON"),
        ("[1]", "JSON.*`text`"),
        ('{"txt": "a"}', "`text`"),
        ('{"text": "a", "time": "Tuesday"}', "'Tuesday'"),
        ('{"text": "a", "time": NaN}', "nan"),
        ('{"text": "a", "scope": "team"}', "'team'"),
        ('{"text": "a", "outside": "no"}', "`outside`"),
        (json.dumps({"text": "a" * 2001}), "2,000"),
    ],
    ids=range(9),
)
def test_invalid_line_is_reported_with_number_and_cause(line, cause):
    with pytest.raises(Refused, match=f"Line 3: .*{cause}"):
        parse_memories(f'{{"Text": "fine", "TIME": "2026/03/01 14:30"}}\n\n{line}')
