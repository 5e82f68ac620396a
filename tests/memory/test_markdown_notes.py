import pytest

from harken.cli.memory_transfer import _read_lines
from harken.common.errors import HarkenError
from harken_memory import Refused
from harken_memory.markdown_notes import read_notes

NOTES = """\
---
tags: family
---
# Ida
## Dislikes
- Olives
- Trips
\t- by boat
\t- by night:
\t\t1. in winter

Gifts
-----
Never buy:

* [ ] Candles <!-- ask -->

**Sizes**

| Item | Size |
|---|---|
| Shoes | 38 |

# Tom
Lives in
Oslo.
```
# not a heading
```
## Is left-handed
"""
EXPECTED = [
    (6, "Ida > Dislikes: Olives"),
    (7, "Ida > Dislikes: Trips"),
    (8, "Ida > Dislikes > Trips: by boat"),
    (10, "Ida > Dislikes > Trips > by night: in winter"),
    (16, "Ida > Gifts > Never buy: Candles (not done)"),
    (22, "Ida > Gifts > Sizes: Item: Shoes; Size: 38"),
    (25, "Tom: Lives in\nOslo."),
    (27, "Tom: # not a heading"),
    (30, "Tom: Is left-handed"),
]


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_each_note_keeps_its_context(line_ending):
    notes = read_notes(NOTES.replace("\n", line_ending))
    assert [(note.line_number, note.format_text()) for note in notes] == EXPECTED


def test_a_leading_rule_is_not_front_matter():
    assert [note.text for note in read_notes("---\n- Tea\n\n---\nCats\n§\nDogs")] == ["Tea", "Cats", "Dogs"]


def test_an_import_requires_confirmation_of_a_guessed_encoding(tmp_path):
    path = tmp_path / "notes.md"
    path.write_bytes("- Mag grüne Äpfel".encode("cp1252"))
    with pytest.raises(HarkenError, match="--encoding"):
        _read_lines(str(path), None, None)
    assert _read_lines(str(path), None, "cp1252")[0]["text"] == "Mag grüne Äpfel"


def test_excessive_nesting_is_rejected():
    lines = [f"{'  ' * depth}- x\n" for depth in range(60)]
    with pytest.raises(Refused, match=r"Line 49: .*\b48\b"):
        list(read_notes("".join(lines)))
    assert len(list(read_notes("".join(lines[:48])))) == 48
