"""Express the character formats that change what text means: position, strikethrough and symbol fonts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from harken.documents.document import format_marker
from harken.documents.symbol_fonts import convert_symbols

_SCRIPT_CHARACTERS = "0123456789+-\N{MINUS SIGN}\N{EN DASH}"
_SUPERSCRIPTS = str.maketrans(_SCRIPT_CHARACTERS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻")
_SUBSCRIPTS = str.maketrans(_SCRIPT_CHARACTERS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋")
# Ordinal suffixes and signs such as ® mean the same on the baseline.
_POSITION_INDEPENDENT = re.compile(r"st|nd|rd|th|er|re|ème|\W*")


@dataclass(frozen=True, slots=True)
class RunFormat:
    """The formatting of a text run that affects its meaning."""

    position: str = ""  # "superscript" or "subscript". Any other value is the baseline.
    is_struck_out: bool = False
    symbol_font: str = ""


PLAIN = RunFormat()


def format_position(text: str, position: str) -> str:
    """Return `text` in raised or lowered digits, or as `^(text)` or `_(text)` if it has other characters."""
    if position not in ("superscript", "subscript"):
        return text
    is_superscript = position == "superscript"
    content = text.strip()
    if not content.strip(_SCRIPT_CHARACTERS):
        return text.translate(_SUPERSCRIPTS if is_superscript else _SUBSCRIPTS)
    if _POSITION_INDEPENDENT.fullmatch(content):
        return text
    return text.replace(content, f"^({content})" if is_superscript else f"_({content})", 1)


def mark_struck_out(text: str) -> str:
    """Return `text` in a marker, with its leading and trailing white space outside."""
    content = text.strip()
    return text.replace(content, format_marker("struck out", content), 1) if content else text


def format_runs(runs: Iterable[tuple[str, RunFormat]]) -> str:
    """Return the text of `runs`. Adjacent runs share their marker."""
    texts = []
    for is_struck_out, group in groupby(runs, lambda run: run[1].is_struck_out):
        text = ""
        for position, positioned_runs in groupby(group, lambda run: run[1].position):
            converted = (convert_symbols(run_text, run_format.symbol_font) for run_text, run_format in positioned_runs)
            text += format_position("".join(converted), position)
        texts.append(mark_struck_out(text) if is_struck_out else text)
    return "".join(texts)
